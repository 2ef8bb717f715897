//! Who Cordon is on the forge.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cordon_daemon::{
    admin,
    config::{Config, Dialect},
};
use url::Url;

use super::{
    ask::{Asker, warn},
    draft, files,
    project::Forge,
    secret::{Source, Vault},
};
use crate::output;

const TOKEN: &str = "forge-token";
const DRAWBACKS: [&str; 4] = [
    "! With your own login, Cordon can write to all that you can, at all times.",
    "  Its pull requests are yours: you cannot approve them, and nobody can tell",
    "  them from your own. It shares your rate limit, and revoking it logs you out.",
    "  Move to an App or a bot's token once you have tried Cordon.",
];

#[derive(clap::Args, Default)]
#[group(id = "identity")]
pub struct Args {
    /// A GitHub App's id. Its tokens write only after an approval
    #[arg(long, value_name = "ID", requires = "app_key", group = "who")]
    app: Option<u64>,
    /// The App's private key
    #[arg(long, value_name = "FILE", requires = "app")]
    app_key: Option<String>,
    /// The variable that holds a bot's token
    #[arg(long, value_name = "NAME", group = "who")]
    token_env: Option<String>,
    /// The file that holds it
    #[arg(long, value_name = "FILE", group = "who")]
    token_file: Option<String>,
    /// Act as yourself, with the login of `gh`
    #[arg(long, group = "who")]
    gh: bool,
}

enum Identity {
    App {
        id: u64,
        key: Source,
    },
    Token(Source),
    /// The command that prints the token.
    Gh(Vec<String>),
}

enum Way {
    App,
    NewToken,
    Token(Source),
    Gh,
}

impl Args {
    pub fn is_empty(&self) -> bool {
        self.app.is_none() && self.token_env.is_none() && self.token_file.is_none() && !self.gh
    }
}

impl Identity {
    /// For `[github]`.
    fn line(&self, vault: &mut Vault) -> Result<String> {
        Ok(match self {
            Self::App { id, key } => {
                format!(
                    "app = {{ id = {id}, private_key = {} }}",
                    vault.refer("app-key", key)?
                )
            }
            Self::Token(source) => format!("token = {}", vault.refer(TOKEN, source)?),
            Self::Gh(command) => format!(
                "token = {{ command = {} }}",
                toml::Value::from(command.clone())
            ),
        })
    }
}

/// Returns the line for `[github]`, once the forge has taken it or a person goes on all the same.
pub async fn settle(args: Args, forge: &Forge, ask: &Asker, vault: &mut Vault) -> Result<String> {
    enum Next {
        Again,
        Another,
        Onward,
    }

    let mut identity = choose(args, forge, ask, vault)?;
    while let Err(error) = try_it(forge, &identity, vault.clone()).await {
        let error = error.context(format!("that does not work for {}", forge.name));
        ensure!(ask.is_interactive(), "{error:#}\nNothing was written.");
        warn(&error)?;
        let choices = vec![
            ("Try again: I have mended that".into(), Next::Again),
            ("Give another identity".into(), Next::Another),
            ("Go on all the same".into(), Next::Onward),
        ];
        match ask.choose("What now?", choices)? {
            Next::Again => {}
            Next::Another => identity = choose(Args::default(), forge, ask, vault)?,
            Next::Onward => break,
        }
    }
    identity.line(vault)
}

/// Its secret is not stored yet, so the config that is made for the trial is told what that is.
async fn try_it(forge: &Forge, identity: &Identity, mut vault: Vault) -> Result<()> {
    let text = draft::for_a_trial(forge, &identity.line(&mut vault)?);
    let repo = Config::parse(Path::new("config.toml"), &text)?
        .repos
        .remove(0);
    if let (Identity::App { key: source, .. } | Identity::Token(source), Some(secret)) =
        (identity, repo.secrets().next())
    {
        secret.assume(source.read()?).await;
    }
    admin::try_forge(&repo)
        .await?
        .1
        .map_or(Ok(()), |cause| bail!(cause))
}

fn choose(args: Args, forge: &Forge, ask: &Asker, vault: &Vault) -> Result<Identity> {
    let is_github = forge.dialect() == Dialect::GitHub;
    let way = match Source::of_flags(args.token_env, args.token_file)? {
        Some(source) => Way::Token(source),
        None if args.app.is_some() => Way::App,
        None if args.gh => Way::Gh,
        None => ask.choose(
            &format!("Who is Cordon on {}?", forge.dialect()),
            ways(forge, ask, vault)?,
        )?,
    };
    match way {
        Way::App | Way::Gh if !is_github => {
            bail!("Gitea has no Apps, and no `gh`\nPass --token-env or --token-file.")
        }
        Way::App => app(args.app, args.app_key, forge, ask),
        Way::Gh => gh(forge, vault),
        Way::NewToken => new_token(forge, ask).map(Identity::Token),
        Way::Token(source) => {
            source.read()?;
            output::line(format!(
                "Cordon acts as the owner of the token in {}, best a bot.",
                source.place()
            ))?;
            Ok(Identity::Token(source))
        }
    }
}

/// A variable is suggested only for the kind of forge that it is known for, since its token is sent there.
fn ways(forge: &Forge, ask: &Asker, vault: &Vault) -> Result<Vec<(String, Way)>> {
    let is_github = forge.dialect() == Dialect::GitHub;
    let variables: &[&str] = match &forge.api_url {
        None => &["GITHUB_TOKEN", "GH_TOKEN"],
        Some(_) if is_github => &["GH_ENTERPRISE_TOKEN"],
        Some(_) => &["GITEA_TOKEN", "FORGEJO_TOKEN"],
    };
    let at_hand = |source: Source| {
        (
            format!("The token in {}", source.place()),
            Way::Token(source),
        )
    };
    let found = Source::in_environment(variables).map(at_hand);
    if !ask.is_interactive() {
        let flags = if is_github {
            "--app and --app-key, --token-env, --token-file or --gh"
        } else {
            "--token-env or --token-file"
        };
        return Ok(vec![found.with_context(|| {
            format!(
                "Cordon has no identity on the forge, and {} is not set\nPass {flags}.",
                variables[0]
            )
        })?]);
    }
    let has_gh = is_github && !vault.is_the_services && which::which("gh").is_ok();
    let ways = [
        is_github.then(|| {
            (
                "An App of its own, which can write only after an approval".into(),
                Way::App,
            )
        }),
        found,
        Some((
            "A bot's account, with a token that you make now".into(),
            Way::NewToken,
        )),
        vault.earlier(TOKEN).map(at_hand),
        has_gh.then(|| {
            (
                "You, by your `gh` login: quick, but with all your rights".into(),
                Way::Gh,
            )
        }),
    ];
    Ok(ways.into_iter().flatten().collect())
}

fn app(id: Option<u64>, key: Option<String>, forge: &Forge, ask: &Asker) -> Result<Identity> {
    if id.is_none() {
        let (site, (owner, _)) = (
            forge.website(),
            forge.name.split_once('/').unwrap_or_default(),
        );
        let form = format!(
            "settings/apps/new?name=cordon-{owner}&url={site}/{}&public=false&webhook_active=false\
             &contents=write&issues=write&pull_requests=write&statuses=write",
            forge.name
        );
        [
            format!("1. Create it from this form. If {owner} is an organisation, put"),
            format!("   organizations/{owner}/ before settings/."),
            format!("   {site}/{form}"),
            "2. On its page, generate a private key, and copy that file to this host.".into(),
            format!("3. Under Install App, install it on {}.", forge.name),
        ]
        .iter()
        .try_for_each(output::line)?;
    }
    let id: u64 = ask.text(
        ("The App ID", "--app"),
        id.map(|id| id.to_string()),
        None,
        |id| {
            id.parse()
                .ok()
                .context("it is the number at the top of the App's page")
        },
    )?;
    let key = ask.text(("The private key's file", "--app-key"), key, None, |file| {
        let source = Source::File(files::path(file)?);
        source.read().map(|_| source)
    })?;
    Ok(Identity::App { id, key })
}

fn new_token(forge: &Forge, ask: &Asker) -> Result<Source> {
    let (page, rights) = match forge.dialect() {
        Dialect::GitHub => (
            "settings/tokens/new?scopes=repo&description=Cordon",
            "the scope repo, and not workflow",
        ),
        Dialect::Gitea => (
            "user/settings/applications",
            "write on repository and issue, and read on user",
        ),
    };
    let role = if forge.dialect() == Dialect::Gitea {
        " (in an organisation, admin)"
    } else {
        ""
    };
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

fn gh(forge: &Forge, vault: &Vault) -> Result<Identity> {
    ensure!(
        !vault.is_the_services,
        "the service has no `gh` login\nGive it an App or a token."
    );
    DRAWBACKS.iter().try_for_each(output::line)?;
    let site: Url = forge.website().parse()?;
    Ok(Identity::Gh(
        [
            "gh",
            "auth",
            "token",
            "--hostname",
            site.host_str().unwrap_or_default(),
        ]
        .map(Into::into)
        .into(),
    ))
}
