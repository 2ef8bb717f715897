//! Reads the services of a workflow's jobs. GitHub, Gitea and Forgejo share the format.

use anyhow::Result;
use serde_json::Value;

use super::{
    pointers,
    suggestion::{
        MAX_ITEMS, MAX_TEXT, Suggestion, UNKNOWN, excerpt, resolved, split_variable, variables,
    },
    yaml,
};

/// The most variables that are read from a job and its steps.
const MAX_JOB_VARIABLES: usize = 256;

/// Returns each service of each job, or why it is left out.
pub fn services(workflow: &Value, path: &str) -> impl Iterator<Item = Result<Suggestion>> {
    yaml::entries(&workflow["jobs"]).flat_map(move |(name, job)| {
        let source = format!("{path} (job {})", excerpt(name));
        Job { workflow, job }.services(&source)
    })
}

/// One job, with the workflow from which it inherits variables.
#[derive(Clone, Copy)]
struct Job<'a> {
    workflow: &'a Value,
    job: &'a Value,
}

impl Job<'_> {
    fn services(self, source: &str) -> Vec<Result<Suggestion>> {
        let services = &self.job["services"];
        if !services.is_object() {
            return Vec::new();
        }

        let variables = self.variables();
        let with_pointers = |(name, service): (&String, &Value)| {
            let mut suggestion = self.suggest(name, service, source)?;
            pointers::add(&mut suggestion, name, &variables);
            Ok(suggestion)
        };
        let services = yaml::entries(services).take(MAX_ITEMS);
        services.map(with_pointers).collect()
    }

    fn suggest(self, name: &str, service: &Value, source: &str) -> Result<Suggestion> {
        let resolve = |text: &str| self.resolve(text);

        // A service may be written as only its image.
        let image = service.get("image").unwrap_or(service);
        let mut suggestion = Suggestion::new(name, &resolved(image, &resolve), source)?;

        suggestion.add_variables(variables(&service["env"], &resolve));
        for port in yaml::items(&service["ports"]).take(MAX_ITEMS) {
            suggestion.add_port(&resolved(port, &resolve));
        }
        // Gitea and Forgejo call the command `cmd`.
        let command = service.get("command").unwrap_or(&service["cmd"]);
        suggestion.set_command(command, &resolve);
        suggestion.set_entrypoint(&service["entrypoint"], &resolve);

        if let Some(options) = service["options"].as_str() {
            read_options(&resolve(options), &mut suggestion);
        }
        if !service["volumes"].is_null() {
            suggestion.note_mount();
        }
        Ok(suggestion)
    }

    /// Returns the variables that the job's steps get. Of two with one name, the narrower is later.
    fn variables(self) -> Vec<(String, String)> {
        let shared = [
            &self.workflow["env"],
            &self.job["env"],
            &self.job["container"]["env"],
        ];
        let of_steps = yaml::items(&self.job["steps"]).map(|step| &step["env"]);

        let all = shared.into_iter().chain(of_steps).flat_map(yaml::entries);
        all.take(MAX_JOB_VARIABLES)
            .filter(|(name, _)| excerpt(name) == *name)
            .map(|(name, value)| (name.clone(), resolved(value, &|text| self.resolve(text))))
            .collect()
    }

    /// Replaces each `${{ … }}` that the file itself answers.
    ///
    /// It stops once the result is too long to be copied, since references can multiply a text.
    fn resolve(self, text: &str) -> String {
        if text.len() > MAX_TEXT {
            return too_long();
        }

        let mut rest = text;
        let mut result = String::new();
        while let Some((before, opened)) = rest.split_once("${{") {
            let (expression, after) = opened.split_once("}}").unwrap_or(("", ""));
            result += before;
            result += &self.evaluate(expression.trim()).unwrap_or(UNKNOWN.into());
            rest = after;
            if result.len() > MAX_TEXT {
                return too_long();
            }
        }
        result + rest
    }

    /// Returns the value of a plain variable, of the matrix's first entry, or of a service's port.
    fn evaluate(self, expression: &str) -> Option<String> {
        let (context, path) = expression.split_once('.')?;
        let value = match context {
            "env" => self.job["env"]
                .get(path)
                .or(self.workflow["env"].get(path))?,
            "matrix" => self.first_in_matrix(path)?,
            "job" => return service_port(path),
            _ => return None,
        };
        yaml::text(value).filter(|text| !text.contains("${{"))
    }

    fn first_in_matrix(&self, path: &str) -> Option<&Value> {
        let matrix = &self.job["strategy"]["matrix"];
        let mut keys = path.split('.');
        let axis = keys.next()?;
        let first = matrix[axis].get(0).or(matrix["include"][0].get(axis))?;
        keys.try_fold(first, |value, key| value.get(key))
    }
}

/// Returns a text that is refused for its length, and has no part of the original to be misread.
fn too_long() -> String {
    "_".repeat(MAX_TEXT + 1)
}

/// Reads `services.NAME.ports[5432]`, which is the host's port for 5432. Here that is 5432 itself.
fn service_port(path: &str) -> Option<String> {
    let (_name, index) = path.strip_prefix("services.")?.split_once(".ports")?;
    let port: u16 = index.trim_matches(['[', ']', '\'', '.']).parse().ok()?;
    Some(port.to_string())
}

/// Reads the options that the runner would give to `docker create`.
fn read_options(options: &str, suggestion: &mut Suggestion) {
    let words = shell_words::split(options).ok();
    let Some(words) = words.filter(|_| options.len() <= MAX_TEXT) else {
        return suggestion.note("Its options are left out: they are too long, or a quote is open.");
    };

    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (option, attached) = match word.split_once('=') {
            Some((option, value)) => (option, Some(value)),
            None => (word, None),
        };
        let mut value = || attached.or_else(|| words.next()).unwrap_or_default();

        match option {
            "--health-cmd" => suggestion.set_ready_script(value()),
            "--publish" | "-p" => suggestion.add_port(value()),
            "--entrypoint" => suggestion.set_entrypoint(&value().into(), &str::to_owned),
            "--volume" | "-v" | "--mount" => suggestion.note_mount(),
            "--env" | "-e" => {
                let (name, value) = split_variable(value());
                suggestion.add_variable(&name, &value);
            }
            _ => {}
        }
    }
}
