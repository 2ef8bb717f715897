//! Downloads an uploaded file, and follows a redirect only to another of the forge's uploads.

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::{
    domain::attachments::{LeftOut, MAX_FILE_SIZE},
    os::outbound,
};

const MAX_REDIRECTS: usize = 3;

/// Downloads the file at `url`. The caller limits the time.
///
/// `token` goes with the first request only, so it never follows a redirect. `is_an_upload` says
/// which addresses a redirect may lead to.
pub async fn download(
    url: &Url,
    mut token: Option<SecretString>,
    is_an_upload: impl Fn(&Url) -> bool,
) -> Result<Bytes, LeftOut> {
    let mut url = url.clone();
    for _ in 0..=MAX_REDIRECTS {
        let reply = get(&url, token.take()).await.map_err(failed)?;
        let status = reply.status();
        if status.is_success() {
            return read(reply.into_body()).await;
        }
        if !status.is_redirection() {
            return Err(LeftOut::Answered(status.as_u16()));
        }

        let location = reply.headers().get(header::LOCATION);
        let next = location.and_then(|location| url.join(location.to_str().ok()?).ok());
        url = next.filter(&is_an_upload).ok_or(LeftOut::Redirected)?;
    }
    Err(LeftOut::Failed("the forge redirects without end".into()))
}

/// Returns the reason to leave a file out, for an error on the way to the file.
pub fn failed(error: impl Into<anyhow::Error>) -> LeftOut {
    LeftOut::Failed(error.into().root_cause().to_string())
}

/// Sends one request, with the `token` if there is one, and follows no redirect.
pub(super) async fn get(
    url: &Url,
    token: Option<SecretString>,
) -> anyhow::Result<Response<Incoming>> {
    let mut request = Request::get(url.as_str()).header(header::USER_AGENT, outbound::USER_AGENT);
    if let Some(token) = token {
        let mut authorization =
            HeaderValue::from_str(&format!("Bearer {}", token.expose_secret()))?;
        authorization.set_sensitive(true);
        request = request.header(header::AUTHORIZATION, authorization);
    }

    let request = request.body(Empty::<Bytes>::new())?;
    Ok(outbound::client().request(request).await?)
}

async fn read(body: Incoming) -> Result<Bytes, LeftOut> {
    let limit = MAX_FILE_SIZE.as_u64();
    if body.size_hint().lower() > limit {
        return Err(LeftOut::TooLarge);
    }

    match Limited::new(body, limit as usize).collect().await {
        Ok(content) => Ok(content.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(LeftOut::TooLarge),
        Err(error) => Err(failed(anyhow::Error::from_boxed(error))),
    }
}
