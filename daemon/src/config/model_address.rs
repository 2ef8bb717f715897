//! Works out the address of a model's server from its provider, and from `url` or `base_url`.

use toml::de::DeValue;
use url::Url;

use super::{
    error::Fault,
    reader::{Located, Table},
    values,
};

/// The paths of single calls, which people paste in place of the server's address.
const CALL_PATHS: [&str; 3] = ["/chat/completions", "/messages", "/responses"];
const MANTLE_HOST: &str = "bedrock-mantle";

/// A key that is missing, and what to set it to.
type Missing = (&'static str, &'static str);

/// The form of the requests and replies that a model's server understands.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    serde::Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Api {
    /// Anthropic's Messages API.
    Anthropic,
    /// OpenAI's Responses and Chat Completions APIs, which many other servers also speak.
    OpenAi,
}

/// Who serves a model.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Provider {
    /// Any server that speaks the API as it is, and takes a plain key or none.
    #[default]
    Direct,
    /// Amazon Bedrock.
    Bedrock,
    /// Google's Vertex AI.
    Vertex,
    /// Azure OpenAI, or Microsoft Foundry.
    Azure,
}

/// The address that the config gives.
#[derive(Clone)]
pub(super) enum Address {
    /// From `url`. Cordon adds `/v1`.
    Server(Url),
    /// From `base_url`, which is used as it is written.
    Root(Url),
}

impl Address {
    /// Returns the address, whichever key gave it.
    pub(super) fn url(&self) -> &Url {
        let (Self::Server(url) | Self::Root(url)) = self;
        url
    }

    /// Returns true if the host is one of Bedrock's Mantle endpoints.
    pub(super) fn is_mantle(&self) -> bool {
        self.labels().any(|label| label == MANTLE_HOST)
    }

    /// Returns the region that stands after the service in one of Bedrock's host names.
    pub(super) fn aws_region(&self) -> Option<&str> {
        let is_the_service =
            |label: &str| label == MANTLE_HOST || label.starts_with("bedrock-runtime");
        self.labels().skip_while(|it| !is_the_service(it)).nth(1)
    }

    fn labels(&self) -> impl Iterator<Item = &str> {
        self.url().host_str().unwrap_or_default().split('.')
    }
}

impl Provider {
    /// Returns the provider's public address, for a config that gives none.
    pub(super) fn usual_address(
        self,
        region: Option<&str>,
        is_mantle: bool,
    ) -> Result<Address, Missing> {
        let host = match (self, region) {
            (Self::Direct, _) => Err((
                "url",
                r#"`url` to your provider's address, such as "https://api.anthropic.com""#,
            ))?,
            (Self::Azure, _) => Err((
                "url",
                r#"`url` to your resource's address, such as "https://NAME.openai.azure.com""#,
            ))?,
            (Self::Bedrock, None) => Err(("region", r#"`region`, such as "us-east-1""#))?,
            (Self::Bedrock, Some(region)) if is_mantle => format!("{MANTLE_HOST}.{region}.api.aws"),
            (Self::Bedrock, Some(region)) => format!("bedrock-runtime.{region}.amazonaws.com"),
            (Self::Vertex, None | Some("global")) => "aiplatform.googleapis.com".into(),
            (Self::Vertex, Some(area @ ("us" | "eu"))) => {
                format!("aiplatform.{area}.rep.googleapis.com")
            }
            (Self::Vertex, Some(region)) => format!("{region}-aiplatform.googleapis.com"),
        };
        let url = Url::parse(&format!("https://{host}"));
        let url = url.map_err(|_| ("region", "`region` to the name of a region"))?;
        Ok(Address::Server(url))
    }

    /// Returns what the paths of calls are appended to.
    ///
    /// A cloud serves each API under a path of its own. That is added to an address that lacks it.
    pub(super) fn root(
        self,
        address: &Address,
        api: Api,
        region: Option<&str>,
        project: Option<&str>,
    ) -> Result<String, Missing> {
        let written = address.url().as_str().trim_end_matches('/');
        let is_only_a_host = address.url().path() == "/";
        let root = match (address, self) {
            (Address::Root(_), _) => written.to_owned(),
            (Address::Server(_), Self::Bedrock | Self::Azure) if is_only_a_host => {
                format!("{written}/{api}/v1")
            }
            (Address::Server(_), Self::Vertex) if written.contains("/projects/") => written.into(),
            (Address::Server(_), _) => format!("{written}/v1"),
        };
        if self != Self::Vertex || root.contains("/projects/") {
            return Ok(root);
        }

        let project = project.ok_or(("project", "`project` to your Google Cloud project's id"))?;
        let location = region.unwrap_or("global");
        Ok(format!("{root}/projects/{project}/locations/{location}"))
    }
}

/// Reads `url` or `base_url`. A table may have only one of them.
pub(super) fn read(table: &mut Table<'_>) -> Option<Located<Address>> {
    let server = table.located("url", |value| {
        model_url(&values::text(value)?).map(Address::Server)
    });
    let root = table.located("base_url", |value| {
        base_url(&values::text(value)?).map(Address::Root)
    });

    if let (Some(_), Some(root)) = (&server, &root) {
        let remedy = "Keep only one. Cordon adds /v1 to `url`, and nothing to `base_url`.";
        table.report(Fault::new("is a second address beside `url`", remedy).at(&root.place));
    }
    server.or(root)
}

/// Parses the address of a model's server, and drops `/v1` from its end if it is there.
pub fn model_url(text: &str) -> Result<Url, Fault> {
    base_url(text.trim().trim_end_matches('/').trim_end_matches("/v1"))
}

/// Parses an address to which the paths of calls are appended.
pub fn base_url(text: &str) -> Result<Url, Fault> {
    let text = text.trim().trim_end_matches('/');
    if let Some(call) = CALL_PATHS.iter().find(|call| text.ends_with(**call)) {
        return Err(Fault::new(
            "is the address of one call, not of the server",
            format!("Leave out {call}."),
        ));
    }

    match Url::parse(text) {
        Ok(url) if is_plain_web_url(&url) => Ok(url),
        _ => Err(Fault::new(
            "must be an http or https URL, with no user or query",
            r#"Write it like "https://api.anthropic.com"."#,
        )),
    }
}

fn is_plain_web_url(url: &Url) -> bool {
    let is_web = matches!(url.scheme(), "http" | "https");
    let has_user = url.authority().contains('@');
    let has_suffix = url.query().is_some() || url.fragment().is_some();

    is_web && !has_user && !has_suffix
}

/// Parses a region or a project. Few characters are allowed, since it becomes part of an address.
pub(super) fn name_in_an_address(value: &DeValue<'_>) -> Result<String, Fault> {
    let name = values::text(value)?;
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if !name.chars().all(is_allowed) {
        return Err(Fault::new(
            "may have only small letters, digits and hyphens",
            "Write its id, and not the name that the cloud's website shows.",
        ));
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::Provider::*;

    #[test]
    fn a_region_gives_the_clouds_host_and_bedrocks_host_gives_its_region() {
        for (provider, region, is_mantle, host) in [
            (
                Bedrock,
                "eu-west-1",
                false,
                "bedrock-runtime.eu-west-1.amazonaws.com",
            ),
            (
                Bedrock,
                "us-east-1",
                true,
                "bedrock-mantle.us-east-1.api.aws",
            ),
            (Vertex, "global", false, "aiplatform.googleapis.com"),
            (Vertex, "eu", false, "aiplatform.eu.rep.googleapis.com"),
            (
                Vertex,
                "us-east5",
                false,
                "us-east5-aiplatform.googleapis.com",
            ),
        ] {
            let address = provider.usual_address(Some(region), is_mantle).unwrap();
            assert_eq!(address.url().as_str(), format!("https://{host}/"));
            assert_eq!(address.is_mantle(), is_mantle);
            assert_eq!(
                address.aws_region(),
                (provider == Bedrock).then_some(region)
            );
        }
    }
}
