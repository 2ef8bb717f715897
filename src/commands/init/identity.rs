//! Chooses and tests the account or App as which Cordon acts on the forge.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use cordon_daemon::{
    admin,
    config::{Config, Dialect, ghe_com_api},
};
use url::Url;

use super::{
    ask::{Asker, Question, warn},
    draft,
    existing::Existing,
    files,
    project::Forge,
    secret::{Source, Vault},
};
use crate::output;

/// The names under which the vault stores these secrets.
const TOKEN_FILE: &str = "forge-token";
const APP_KEY_FILE: &str = "app-key";

const APP_ID: Question = Question {
    text: "The App ID",
    flag: "--app",
};
const APP_KEY: Question = Question {
    text: "The private key's file",
    flag: "--app-key",
};

const GH_LOGIN_WARNING: [&str; 4] = [
    "! With your own login, Cordon can write to all that you can, at all times.",
    "  Its pull requests are yours: you cannot approve them, and nobody can tell",
    "  them from your own. It shares your rate limit, and revoking it logs you out.",
    "  Move to an App or a bot's token once you have tried Cordon.",
];

/// The flags that choose Cordon's identity. At most one kind of identity may be given.
#[derive(clap::Args, Default)]
#[group(id = "identity")]
pub struct Args {
    /// Act as the GitHub App with this id. An App gets a token that can write only after you
    /// approve a plan
    #[arg(long, value_name = "ID", requires = "app_key", group = "who")]
    app: Option<u64>,
    /// The file that holds the App's private key
    #[arg(long, value_name = "FILE", requires = "app")]
    app_key: Option<String>,
    /// Act as a bot account, whose token is in the environment variable with this name
    #[arg(long, value_name = "NAME", group = "who")]
    token_env: Option<String>,
    /// Act as a bot account, whose token is in this file
    #[arg(long, value_name = "FILE", group = "who")]
    token_file: Option<String>,
    /// Act as yourself, with all your rights, by using your login in GitHub's `gh` program
    #[arg(long, group = "who")]
    gh: bool,
}

impl Args {
    /// Returns whether none of these flags was given.
    pub fn is_empty(&self) -> bool {
        self.app.is_none() && self.token_env.is_none() && self.token_file.is_none() && !self.gh
    }
}

/// An identity, with all that the config needs to say about it.
enum Identity {
    App {
        id: u64,
        key: Source,
    },
    Token(Source),
    /// The operator's own login, with the command that prints its token.
    Gh(Vec<String>),
    /// An identity that a config already uses on this forge.
    Configured {
        /// The line that sets the identity.
        line: String,
        /// The config's file, from whose directory the paths in the line start.
        file: PathBuf,
    },
}

/// A kind of identity that the operator can pick. It may need more questions.
enum Method {
    App,
    NewToken,
    ExistingToken(Source),
    Gh,
}

/// What a person can do after the forge has refused an identity.
enum Recovery {
    TryAgain,
    ChooseAnother,
    GoOn,
}

/// Returns the line for `[github]`, once the forge has accepted the identity.
///
/// If the forge refuses it, a person may still choose to go on with it.
pub async fn choose(
    args: Args,
    forge: &Forge,
    existing: Option<&Existing>,
    ask: &Asker,
    vault: &mut Vault,
) -> Result<String> {
    let mut identity = if args.is_empty()
        && let Some(existing) = existing
        && let Some(line) = existing.identity_on(&forge.api(), &forge.name)
        && ask.confirm("Use the identity that Cordon has on this forge?", true)?
    {
        let file = existing.config.file.clone();
        Identity::Configured { line, file }
    } else {
        ask_for_identity(args, forge, ask, vault)?
    };

    while let Err(error) = identity.test(forge, vault).await {
        let error = error.context(format!("that identity does not work for {}", forge.name));
        ensure!(ask.is_interactive(), "{error:#}\nNothing was written.");
        warn(&error)?;

        let choices = vec![
            ("Try again: I have fixed that".into(), Recovery::TryAgain),
            ("Give another identity".into(), Recovery::ChooseAnother),
            ("Go on all the same".into(), Recovery::GoOn),
        ];
        match ask.choose("What now?", choices)? {
            Recovery::TryAgain => {}
            Recovery::ChooseAnother => {
                identity = ask_for_identity(Args::default(), forge, ask, vault)?;
            }
            Recovery::GoOn => break,
        }
    }
    identity.config_line(vault)
}

impl Identity {
    /// Returns the line for `[github]`, and tells the vault about the secret that the line names.
    fn config_line(&self, vault: &mut Vault) -> Result<String> {
        match self {
            Self::App { id, key } => {
                let key = vault.reference(APP_KEY_FILE, key)?;
                Ok(format!("app = {{ id = {id}, private_key = {key} }}"))
            }
            Self::Token(source) => Ok(format!("token = {}", vault.reference(TOKEN_FILE, source)?)),
            Self::Gh(command) => {
                let command = toml::Value::from(command.clone());
                Ok(format!("token = {{ command = {command} }}"))
            }
            Self::Configured { line, .. } => Ok(line.clone()),
        }
    }

    /// Fails unless this identity can read the repository and write to it.
    async fn test(&self, forge: &Forge, vault: &Vault) -> Result<()> {
        // A copy of the vault is used, so that the secret of a refused identity is never stored.
        let line = self.config_line(&mut vault.clone())?;
        let text = draft::trial_config(forge, &line);
        let file = match self {
            Self::Configured { file, .. } => file.clone(),
            Self::App { .. } | Self::Token(_) | Self::Gh(_) => "config.toml".into(),
        };
        let mut config = Config::parse(&file, &text)?;
        let repo = config.repos.remove(0);

        // The secret is not stored yet, so the trial's config is told its value.
        if let Self::App { key: source, .. } | Self::Token(source) = self
            && let Some(secret) = repo.secrets().next()
        {
            secret.set_value(source.read()?).await;
        }

        let (_base_branch, why_read_only) = admin::try_forge(&repo).await?;
        match why_read_only {
            Some(cause) => bail!(cause),
            None => Ok(()),
        }
    }
}

fn ask_for_identity(args: Args, forge: &Forge, ask: &Asker, vault: &Vault) -> Result<Identity> {
    let method = match Source::from_flags(args.token_env, args.token_file)? {
        Some(source) => Method::ExistingToken(source),
        None if args.app.is_some() => Method::App,
        None if args.gh => Method::Gh,
        None if ask.is_interactive() => ask_for_method(forge, ask, vault)?,
        None => Method::ExistingToken(require_usual_token(forge)?),
    };

    match method {
        Method::App | Method::Gh if !forge.is_github() => {
            bail!("Gitea has no Apps, and no `gh`\nPass --token-env or --token-file.")
        }
        Method::App => ask_for_app(args.app, args.app_key, forge, ask),
        Method::Gh => gh_login(forge, vault),
        Method::NewToken => ask_for_new_token(forge, ask).map(Identity::Token),
        Method::ExistingToken(source) => {
            source.read()?;
            output::line(format!(
                "Cordon acts as the owner of the token in {}, who should be a bot.",
                source.place()
            ))?;
            Ok(Identity::Token(source))
        }
    }
}

fn ask_for_method(forge: &Forge, ask: &Asker, vault: &Vault) -> Result<Method> {
    let existing_token = |source: Source| {
        let label = format!("The token in {}", source.place());
        (label, Method::ExistingToken(source))
    };
    let mut choices = Vec::new();

    if forge.is_github() {
        let label = "An App of its own, which can write only after an approval";
        choices.push((label.into(), Method::App));
    }
    if let Some(source) = Source::in_environment(token_variables(forge)) {
        choices.push(existing_token(source));
    }
    let label = "A bot's account, with a token that you make now";
    choices.push((label.into(), Method::NewToken));
    if let Some(source) = vault.stored_earlier(TOKEN_FILE) {
        choices.push(existing_token(source));
    }
    if forge.is_github() && !vault.is_for_the_service && which::which("gh").is_ok() {
        let label = "You, by your `gh` login: quick, but with all your rights";
        choices.push((label.into(), Method::Gh));
    }

    ask.choose(&format!("Who is Cordon on {}?", forge.dialect()), choices)
}

/// Returns the token in the forge's usual variable, which is all that `--yes` can suggest.
fn require_usual_token(forge: &Forge) -> Result<Source> {
    let variables = token_variables(forge);
    let flags = if forge.is_github() {
        "--app and --app-key, --token-env, --token-file or --gh"
    } else {
        "--token-env or --token-file"
    };

    Source::in_environment(variables).with_context(|| {
        format!(
            "Cordon has no identity on the forge, and {} is not set\nPass {flags}.",
            variables[0]
        )
    })
}

/// Returns the variables that usually hold a token for this kind of forge.
///
/// A token is sent to the forge, so a variable that is meant for another kind is never suggested.
fn token_variables(forge: &Forge) -> &'static [&'static str] {
    match &forge.api_url {
        None => &["GITHUB_TOKEN", "GH_TOKEN"],
        Some(api) if ghe_com_api(api).is_some() => &["GH_TOKEN", "GITHUB_TOKEN"],
        Some(_) if forge.is_github() => &["GH_ENTERPRISE_TOKEN"],
        Some(_) => &["GITEA_TOKEN", "FORGEJO_TOKEN"],
    }
}

fn ask_for_app(
    id: Option<u64>,
    key_file: Option<String>,
    forge: &Forge,
    ask: &Asker,
) -> Result<Identity> {
    if id.is_none() {
        explain_how_to_create_an_app(forge)?;
    }

    let id = ask.parsed(APP_ID, id.map(|id| id.to_string()), None, |text| {
        let id = text.parse::<u64>().ok();
        id.context("the App ID is the number at the top of the App's page")
    })?;
    let key = ask.parsed(APP_KEY, key_file, None, |file| {
        let source = Source::File(files::absolute_path(file)?);
        source.read()?;
        Ok(source)
    })?;
    Ok(Identity::App { id, key })
}

fn explain_how_to_create_an_app(forge: &Forge) -> Result<()> {
    let site = forge.website();
    let repo = &forge.name;
    let (owner, _) = repo.split_once('/').unwrap_or_default();
    let form = format!(
        "{site}/settings/apps/new?name=cordon-{owner}&url={site}/{repo}\
         &public=false&webhook_active=false\
         &contents=write&issues=write&pull_requests=write&statuses=write\
         &checks=read&actions=read&members=read"
    );

    let lines = [
        format!("1. Create it from this form. If {owner} is an organisation, put"),
        format!("   organizations/{owner}/ before settings/."),
        format!("   {form}"),
        "2. On its page, generate a private key, and copy that file to this host.".into(),
        format!("3. Under Install App, install it on {repo}."),
    ];
    lines.iter().try_for_each(output::line)
}

fn ask_for_new_token(forge: &Forge, ask: &Asker) -> Result<Source> {
    let role;
    let rights;
    let page;
    match forge.dialect() {
        Dialect::GitHub => {
            role = "";
            rights = "the scope repo, and not workflow";
            page = "settings/tokens/new?scopes=repo&description=Cordon";
        }
        Dialect::Gitea => {
            role = " (in an organisation, admin)";
            rights = "write on repository and issue, and read on user";
            page = "user/settings/applications";
        }
    }

    output::line(format!(
        "1. Make an account for Cordon, with write access to {}{role}.",
        forge.name
    ))?;
    output::line(format!("2. As that account, make a token with {rights}:"))?;
    output::line(format!("   {}/{page}", forge.website()))?;

    loop {
        if let Some(token) = ask.secret("Paste the token")? {
            return Ok(Source::Typed(token));
        }
    }
}

fn gh_login(forge: &Forge, vault: &Vault) -> Result<Identity> {
    ensure!(
        !vault.is_for_the_service,
        "the service has no `gh` login\n\
         Pass --app and --app-key, --token-env or --token-file instead."
    );
    GH_LOGIN_WARNING.iter().try_for_each(output::line)?;

    let site: Url = forge.website().parse()?;
    let host = site.host_str().unwrap_or_default();
    let command = ["gh", "auth", "token", "--hostname", host];
    Ok(Identity::Gh(command.map(String::from).to_vec()))
}
