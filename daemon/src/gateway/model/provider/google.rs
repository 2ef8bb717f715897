//! Gets tokens for Vertex from a key file, or from the service account of the daemon's host.
//!
//! No library is used. `gcp_auth` ignores the host's proxy, and Google's own brings a second HTTP
//! stack.

use std::{env, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, header};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::fs;
use url::{Url, form_urlencoded};

use super::credential::{Credential, Source};
use crate::{
    config::{Secret, is_protected_url},
    os::{jwt, outbound},
};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_URI: &str = "https://oauth2.googleapis.com/token";
const JWT_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const JWT_LIFETIME_SECONDS: i64 = 3600;
const LONGEST_LIFETIME: Duration = Duration::from_hours(24);
const NO_CREDENTIALS: &str = "Google's default credentials were not found. Set \
                              `model.service_account`, or GOOGLE_APPLICATION_CREDENTIALS";

/// The config's `service_account`, or else Google's default credentials.
pub struct Google(pub Option<Secret>);

/// The kinds of key file that Cordon reads.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum KeyFile {
    ServiceAccount {
        client_email: String,
        private_key: String,
        private_key_id: Option<String>,
        token_uri: Option<String>,
    },
    /// `gcloud auth application-default login` writes this kind.
    AuthorizedUser {
        client_id: String,
        client_secret: String,
        refresh_token: String,
        token_uri: Option<String>,
    },
}

#[async_trait]
impl Source for Google {
    async fn fetch(&self) -> Result<Credential> {
        match self.key_file().await? {
            Some(text) => trade_key(text.expose_secret()).await,
            None => ask_the_host().await.context(NO_CREDENTIALS),
        }
    }
}

impl Google {
    async fn key_file(&self) -> Result<Option<SecretString>> {
        if let Some(secret) = &self.0 {
            secret.forget().await;
            return Ok(Some(secret.get().await.context("model.service_account")?));
        }

        let named = env::var_os("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
        let of_gcloud = env::home_dir()
            .map(|home| home.join(".config/gcloud/application_default_credentials.json"));
        let Some(file) = named.or(of_gcloud.filter(|file| file.exists())) else {
            return Ok(None);
        };
        let text = fs::read_to_string(&file).await;
        let text = text.with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Some(text.trim_start_matches('\u{feff}').into()))
    }
}

async fn trade_key(key_file: &str) -> Result<Credential> {
    // The parser's own error could quote the key.
    let key_file = serde_json::from_str(key_file).ok().context(
        "Google's key file is not that of a service account or of a user. For another kind, set \
         key = { command = [\"gcloud\", \"auth\", \"print-access-token\"] }",
    )?;
    let (KeyFile::ServiceAccount { token_uri, .. } | KeyFile::AuthorizedUser { token_uri, .. }) =
        &key_file;
    let token_uri = token_uri.clone().unwrap_or(TOKEN_URI.into());
    ensure!(
        Url::parse(&token_uri).is_ok_and(|url| is_protected_url(&url)),
        "the `token_uri` of Google's key file must be an https address"
    );

    let (form, secrets) = match key_file {
        KeyFile::ServiceAccount {
            client_email,
            private_key,
            private_key_id,
            ..
        } => {
            let now = Timestamp::now().as_second();
            // The audience is Google's own address, even if the request goes to another.
            let claims = json!({
                "iss": client_email,
                "scope": SCOPE,
                "aud": TOKEN_URI,
                "iat": now,
                "exp": now + JWT_LIFETIME_SECONDS,
            });
            let signed = jwt::sign(&private_key, private_key_id.as_deref(), claims);
            let signed = signed.context("Google's key file holds no RSA key")?;
            let fields = [
                ("grant_type", JWT_GRANT),
                ("assertion", signed.expose_secret()),
            ];
            (form_of(&fields), vec![signed, private_key.into()])
        }
        KeyFile::AuthorizedUser {
            client_id,
            client_secret,
            refresh_token,
            ..
        } => {
            let form = form_of(&[
                ("grant_type", "refresh_token"),
                ("client_id", &client_id),
                ("client_secret", &client_secret),
                ("refresh_token", &refresh_token),
            ]);
            (form, vec![refresh_token.into()])
        }
    };

    let request = Request::post(token_uri)
        .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(form)?;
    let token = ask_for_token(request, secrets).await;
    token.context("Google gave no token")
}

/// Asks the metadata server. Both variables mean here what they mean to Google's libraries.
async fn ask_the_host() -> Result<Credential> {
    let is_turned_off = env::var("NO_GCE_CHECK").is_ok_and(|it| it.eq_ignore_ascii_case("true"));
    ensure!(!is_turned_off, "NO_GCE_CHECK rules out the metadata server");

    let host = env::var("GCE_METADATA_HOST").unwrap_or("metadata.google.internal".into());
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
    let request = Request::get(url).header("metadata-flavor", "Google");
    ask_for_token(request.body(Bytes::new())?, Vec::new()).await
}

async fn ask_for_token(request: Request<Bytes>, secrets: Vec<SecretString>) -> Result<Credential> {
    let asked_at = Timestamp::now();
    let response = outbound::exchange(request).await?;
    let reply: Value = serde_json::from_slice(response.body()).unwrap_or_default();

    let Some((token, seconds)) = reply["access_token"]
        .as_str()
        .zip(reply["expires_in"].as_u64())
    else {
        let why = reply["error_description"].as_str().unwrap_or("no reason");
        bail!("it answered {}: {why}", response.status());
    };
    let expires = asked_at + LONGEST_LIFETIME.min(Duration::from_secs(seconds));
    Ok(Credential::token(token.into(), expires, secrets))
}

fn form_of(fields: &[(&str, &str)]) -> Bytes {
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.extend_pairs(fields).finish().into()
}
