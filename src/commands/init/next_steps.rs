//! Tells the operator what to do once the config is written.

use anyhow::Result;
use cordon_daemon::config::{self, Config, Repo};

use super::{draft::Draft, project::Home, secret::Vault};
use crate::output;

/// What `init` has done, as far as the advice depends on it.
pub struct Outcome<'a> {
    /// The answers from which the config was written.
    pub draft: &'a Draft,
    /// The config as it is now.
    pub config: &'a Config,
    /// The repository that was set up.
    pub repo: &'a Repo,
    /// The secrets that the repository has brought.
    pub vault: &'a Vault,
    /// Whether the doctor found nothing that fails.
    pub doctor_passed: bool,
    /// Whether the doctor also ran the services, `setup` and `verify`.
    pub doctor_ran_checks: bool,
}

impl Outcome<'_> {
    /// Prints whether Cordon is ready, and the steps to a first result.
    pub fn print(&self) -> Result<()> {
        let cordon = self.cordon_command();
        let name = &self.repo.name;
        let label = &self.repo.workflow.fix_label;

        let start = if self.is_an_addition() {
            self.how_to_reload(&cordon)
        } else {
            self.how_to_start(&cordon)
        };
        let request = match self.draft.project.home {
            Home::Forge(_) => format!("Give an issue of {name} the label {label}"),
            Home::Disk(_) => {
                format!("Ask for a change: {cordon} submit {name} \"What should change\"")
            }
        };

        let mut steps = Vec::new();
        if self.draft.has_checks() && !self.doctor_ran_checks {
            let doctor = self.doctor_command(&cordon);
            steps.push(format!(
                "Try the project's own commands, with no model: {doctor} --checks"
            ));
        }
        steps.extend([
            start,
            request,
            format!("Read and approve the result: {cordon}"),
        ]);

        output::line(self.conclusion(&cordon))?;
        for (index, step) in steps.iter().enumerate() {
            output::line(format!("  {}. {step}", index + 1))?;
        }
        Ok(())
    }

    fn is_an_addition(&self) -> bool {
        self.config.repos.len() > 1
    }

    fn conclusion(&self, cordon: &str) -> String {
        if self.doctor_passed {
            return "Cordon is set up. Next:".into();
        }
        let doctor = self.doctor_command(cordon);
        let flag = if self.doctor_ran_checks {
            " --checks"
        } else {
            ""
        };
        format!("The config is written. Once `{doctor}{flag}` passes:")
    }

    fn doctor_command(&self, cordon: &str) -> String {
        // Only root can read the service's secrets.
        let sudo = if self.draft.is_a_service { "sudo " } else { "" };
        format!("{sudo}{cordon} doctor")
    }

    fn how_to_start(&self, cordon: &str) -> String {
        let variables = self.vault.variables.join(" and ");
        if self.draft.is_a_service {
            "Start the service: sudo systemctl enable --now cordon (if it runs already, restart it)"
                .into()
        } else if variables.is_empty() {
            format!("Start the daemon, in a terminal of its own: {cordon} daemon")
        } else {
            format!("Start the daemon, in a terminal that has {variables}: {cordon} daemon")
        }
    }

    /// A daemon gets its variables and its systemd credentials only as it starts.
    fn how_to_reload(&self, cordon: &str) -> String {
        let variables = self.vault.variables.join(" and ");
        if self.draft.is_a_service && self.vault.has_copies() {
            "Restart the service, to give it the new secret: sudo systemctl restart cordon".into()
        } else if variables.is_empty() {
            format!("Have the running daemon take up the new repository: {cordon} reload")
        } else {
            format!("Restart the daemon, in a terminal that also has {variables}: {cordon} daemon")
        }
    }

    /// Returns the start of a command that uses the config, with `--config` if that is needed.
    fn cordon_command(&self) -> String {
        let file = &self.config.file;
        if self.draft.is_a_service || *file == config::default_file() {
            return "cordon".into();
        }
        let file = file.to_string_lossy();
        format!("cordon --config {}", shell_words::quote(&file))
    }
}
