//! The providers that `init` offers by name, and what the config must say for each.

use cordon_daemon::config::Api;

const BOTH: &[Api] = &[Api::Anthropic, Api::OpenAi];

/// A provider that an operator can name.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum Provider {
    Anthropic,
    OpenAi,
    Bedrock,
    Vertex,
    Azure,
    Gemini,
    OpenRouter,
    Ollama,
    Vllm,
    LiteLlm,
}

/// What `init` knows about a provider.
pub struct Facts {
    pub title: &'static str,
    pub apis: &'static [Api],
    pub place: Place,
    /// The variable in which people usually keep the key.
    pub key_variable: Option<&'static str>,
}

/// Where a provider's server is.
#[derive(Clone, Copy)]
pub enum Place {
    /// It is the server of the API's maker, unless the environment names another.
    Maker,
    /// It has this `base_url`, and always needs a key.
    Hosted(&'static str),
    /// The operator runs it, and usually at this `url`.
    Own(&'static str),
    /// The config's `provider` has this value. Without a key, the cloud's usual identity is used.
    Cloud(&'static str),
}

impl Provider {
    /// Returns what is known about the provider.
    pub fn facts(self) -> Facts {
        let (title, place, key_variable) = match self {
            Self::Anthropic => ("Anthropic", Place::Maker, None),
            Self::OpenAi => ("OpenAI", Place::Maker, None),
            Self::Bedrock => (
                "Amazon Bedrock",
                Place::Cloud("bedrock"),
                Some("AWS_BEARER_TOKEN_BEDROCK"),
            ),
            Self::Vertex => ("Google Vertex AI", Place::Cloud("vertex"), None),
            Self::Azure => (
                "Azure OpenAI or Microsoft Foundry",
                Place::Cloud("azure"),
                Some("AZURE_OPENAI_API_KEY"),
            ),
            Self::Gemini => (
                "Gemini",
                Place::Hosted("https://generativelanguage.googleapis.com/v1beta/openai"),
                Some("GEMINI_API_KEY"),
            ),
            Self::OpenRouter => (
                "OpenRouter",
                Place::Hosted("https://openrouter.ai/api/v1"),
                Some("OPENROUTER_API_KEY"),
            ),
            Self::Ollama => (
                "Ollama",
                Place::Own("http://localhost:11434"),
                Some("OLLAMA_API_KEY"),
            ),
            Self::Vllm => (
                "vLLM",
                Place::Own("http://localhost:8000"),
                Some("VLLM_API_KEY"),
            ),
            Self::LiteLlm => (
                "LiteLLM",
                Place::Own("http://localhost:4000"),
                Some("LITELLM_API_KEY"),
            ),
        };
        let apis = match self {
            Self::Anthropic => &[Api::Anthropic][..],
            Self::OpenAi | Self::Gemini => &[Api::OpenAi],
            _ => BOTH,
        };
        Facts {
            title,
            apis,
            place,
            key_variable,
        }
    }

    /// Returns true if the provider serves OpenAI's Responses API, which Codex needs.
    pub fn may_serve_codex(self) -> bool {
        !matches!(self, Self::Anthropic | Self::Gemini)
    }
}
