//! Reads the keys of `[model]` that say where the model's server is, and how to log in there.

use std::time::Duration;

use url::Url;

use super::{
    error::{Fault, Place},
    model_address::{self, Address, Api, Provider},
    model_headers::{self, Header, HeaderText},
    reader::{Located, Table},
    secret::{Format, Secret},
    values,
};

/// A model's server. Repositories with an equal server share its tokens and its connections.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelServer {
    /// Who runs the server.
    pub provider: Provider,
    /// The server is Bedrock's Mantle, which is signed for and takes keys in a way of its own.
    pub is_mantle: bool,
    /// The server's address, as messages show it.
    pub url: Url,
    /// What a path such as `/messages` is appended to.
    pub root: String,
    /// Where the credential comes from.
    pub login: Login,
    /// The header in which a `key` is sent, if the config names one.
    pub auth: Option<KeyHeader>,
    /// The headers that the config adds to each call.
    pub headers: Vec<Header>,
    /// How long a credential that does not state its expiry is used before it is read again.
    pub key_refresh: Duration,
}

/// How the daemon proves to the server who it is.
#[derive(Clone, Debug, PartialEq)]
pub enum Login {
    /// The server needs no credential.
    Anonymous,
    /// The config's `key`.
    Key(Secret),
    /// AWS's chain of credentials, which also knows a region if the config names none.
    Aws {
        /// The region that requests are signed for.
        region: Option<String>,
    },
    /// A service account's key file, or else Google's default credentials.
    Google(Option<Secret>),
    /// The application in the `AZURE_` variables, or the host's managed identity.
    Entra {
        /// The config asks for the managed identity.
        managed_identity: bool,
    },
}

/// The header that carries a key.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum KeyHeader {
    /// `Authorization: Bearer KEY`.
    Bearer,
    /// The header of Anthropic's API.
    XApiKey,
    /// Azure's header.
    ApiKey,
    /// Google's header.
    XGoogApiKey,
}

impl ModelServer {
    /// Returns the secrets that the config names for this server.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let login = match &self.login {
            Login::Key(key) => Some(key),
            Login::Google(file) => file.as_ref(),
            Login::Anonymous | Login::Aws { .. } | Login::Entra { .. } => None,
        };
        let in_headers = self.headers.iter().filter_map(|header| match &header.text {
            HeaderText::Secret(secret) => Some(secret),
            HeaderText::Plain(_) => None,
        });
        login.into_iter().chain(in_headers)
    }
}

/// The server's keys, before the defaults are applied.
#[derive(Clone, Default)]
pub(super) struct ServerKeys {
    provider: Option<Provider>,
    address: Option<Located<Address>>,
    region: Option<Located<String>>,
    project: Option<Located<String>>,
    mantle: Option<Located<bool>>,
    key: Option<Secret>,
    service_account: Option<Secret>,
    managed_identity: Option<Located<bool>>,
    auth: Option<Located<KeyHeader>>,
    headers: Option<Vec<Header>>,
    key_refresh: Option<Duration>,
}

impl ServerKeys {
    /// Reads the keys over the `inherited` ones, unless they name another server.
    pub(super) fn read(table: &mut Table<'_>, inherited: &Self) -> Self {
        let own = Self {
            provider: table.value("provider", values::choice),
            address: model_address::read(table),
            region: table.located("region", model_address::name_in_an_address),
            project: table.located("project", model_address::name_in_an_address),
            mantle: table.located("mantle", values::flag),
            key: Secret::read(table, "key", Format::Token),
            service_account: Secret::read(table, "service_account", Format::GoogleKey),
            managed_identity: table.located("managed_identity", values::flag),
            auth: table.located("auth", values::choice),
            headers: model_headers::read(table),
            key_refresh: table.value("key_refresh", |value| {
                values::duration(value, Duration::from_secs(1))
            }),
        };

        // A credential is only for the server that it was written beside.
        if own.is_elsewhere_than(inherited) {
            return own;
        }
        let mut inherited = inherited.clone();
        if own.key.is_some() || own.service_account.is_some() || own.managed_identity.is_some() {
            inherited.key = None;
            inherited.service_account = None;
            inherited.managed_identity = None;
        }
        Self {
            provider: own.provider.or(inherited.provider),
            address: own.address.or(inherited.address),
            region: own.region.or(inherited.region),
            project: own.project.or(inherited.project),
            mantle: own.mantle.or(inherited.mantle),
            key: own.key.or(inherited.key),
            service_account: own.service_account.or(inherited.service_account),
            managed_identity: own.managed_identity.or(inherited.managed_identity),
            auth: own.auth.or(inherited.auth),
            headers: own.headers.or(inherited.headers),
            key_refresh: own.key_refresh.or(inherited.key_refresh),
        }
    }

    fn is_elsewhere_than(&self, other: &Self) -> bool {
        let other_provider = other.provider.unwrap_or_default();
        let other_is_named = other.address.is_some() || other_provider != Provider::Direct;
        if self.provider.is_some_and(|own| own != other_provider) {
            return other_is_named;
        }

        match (&self.address, &other.address) {
            (Some(own), Some(other)) => own.value.url().origin() != other.value.url().origin(),
            (Some(_), None) => other_is_named && self.provider.is_none(),
            (None, _) => false,
        }
    }

    /// Applies the defaults. Returns `None`, after a report, if `section` lacks a required key.
    pub(super) fn resolve(
        self,
        repo: &Table<'_>,
        section: &str,
        api: Option<Api>,
    ) -> Option<ModelServer> {
        if repo.has_refused("model.provider") {
            return None;
        }
        let provider = self.provider.unwrap_or_default();
        self.report_keys_with_no_effect(repo, provider);
        let missing = |(key, what): (&str, &str)| {
            let remedy = format!("Under [{section}], set {what}.");
            repo.report_missing(&format!("{section}.{key}"), &remedy);
        };

        let region = self.region.as_ref().map(|it| it.value.as_str());
        let project = self.project.as_ref().map(|it| it.value.as_str());
        let asks_for_mantle = self.mantle.as_ref().is_some_and(|it| it.value);
        let address = match &self.address {
            Some(address) => address.value.clone(),
            None if repo.has_refused("model.base_url") => return None,
            None => provider
                .usual_address(region, asks_for_mantle)
                .map_err(missing)
                .ok()?,
        };
        let root = provider.root(&address, api?, region, project);
        let root = root.map_err(missing).ok()?;
        let url = address.url().clone();

        let managed_identity = self.managed_identity.is_some_and(|it| it.value);
        let login = match (self.key, provider) {
            (Some(key), _) => Login::Key(key),
            (None, Provider::Direct) => Login::Anonymous,
            (None, Provider::Bedrock) => Login::Aws {
                region: region.or(address.aws_region()).map(Into::into),
            },
            (None, Provider::Vertex) => Login::Google(self.service_account),
            (None, Provider::Azure) => Login::Entra { managed_identity },
        };
        let server = ModelServer {
            provider,
            is_mantle: asks_for_mantle || address.is_mantle(),
            url,
            root,
            login,
            auth: self.auth.map(|it| it.value),
            headers: self.headers.unwrap_or_default(),
            key_refresh: self.key_refresh.unwrap_or(Duration::from_mins(5)),
        };

        let sends_a_secret = server.login != Login::Anonymous || server.secrets().next().is_some();
        if let Some(address) = self.address
            && sends_a_secret
            && !values::is_protected_url(&server.url)
        {
            let fault = Fault::new(
                "would send the key in the clear",
                "Use an https address, or a server on loopback.",
            );
            repo.report(fault.at(&address.place));
        }
        Some(server)
    }

    fn report_keys_with_no_effect(&self, repo: &Table<'_>, provider: Provider) {
        use Provider::{Azure, Bedrock, Vertex};
        fn place<T>(key: &Option<Located<T>>) -> Option<&Place> {
            key.as_ref().map(|it| &it.place)
        }
        let service_account = self.service_account.as_ref().map(|it| &it.place);
        let managed_identity = place(&self.managed_identity);

        for (place, providers) in [
            (place(&self.region), &[Bedrock, Vertex][..]),
            (place(&self.mantle), &[Bedrock]),
            (place(&self.project), &[Vertex]),
            (service_account, &[Vertex]),
            (managed_identity, &[Azure]),
        ] {
            if let Some(place) = place.filter(|_| !providers.contains(&provider)) {
                let names: Vec<_> = providers.iter().map(|it| format!("\"{it}\"")).collect();
                let cause = format!("has no effect with provider = \"{provider}\"");
                let remedy = format!("Set provider = {}, or remove this key.", names.join(" or "));
                repo.report(Fault::new(cause, remedy).at(place));
            }
        }

        let other_login = service_account.or(managed_identity);
        if let Some(place) = other_login.filter(|_| self.key.is_some()) {
            let fault = Fault::new("is a second credential beside `key`", "Keep only one.");
            repo.report(fault.at(place));
        }
        if let Some(place) = place(&self.auth).filter(|_| self.key.is_none())
            && !repo.has_refused("model.key")
        {
            repo.report(values::no_effect_without("key").at(place));
        }
    }
}
