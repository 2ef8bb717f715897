//! Adds labels or reviewers to a pull request. A name that the forge refuses costs no other name.

use std::slice;

use serde_json::{Value, json};

use super::{issues, writer::Writer};
use crate::{
    domain::{facts::same_label, plan::Receipt},
    forge::error::{Error, Result},
};

const TEAM_ADVICE: &str = "A team can be asked only with read access to the organisation's members";

/// A list of names that a pull request has.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum NameList {
    Labels,
    /// Each name is a login, or a team as `organisation/team`.
    Reviewers,
}

/// Adds as many of `names` as the forge takes. It is a refusal only if the forge takes none.
pub async fn add_names(
    writer: &Writer<'_>,
    number: u64,
    list: NameList,
    names: &[String],
) -> Result<Receipt> {
    let receipt = |added: &[String]| Receipt::of(format!("{list} {}", added.join(", ")));
    match list.add(writer, number, names).await {
        Ok(()) => return Ok(receipt(names)),
        Err(Error::Refused(_)) if names.len() > 1 => {}
        Err(error) => return Err(error),
    }

    // One bad name fails the whole request, and the reply need not say which name it was.
    let mut added = Vec::new();
    let mut refused = Vec::new();
    let mut causes = Vec::new();
    for name in names {
        match list.add(writer, number, slice::from_ref(name)).await {
            Ok(()) => added.push(name.clone()),
            Err(Error::Refused(cause)) => {
                refused.push(name.as_str());
                causes.push(cause);
            }
            Err(error) => return Err(error),
        }
    }

    causes.dedup();
    let causes = causes.join("; ");
    if added.is_empty() {
        Err(Error::Refused(causes))
    } else if refused.is_empty() {
        Ok(receipt(&added))
    } else {
        let noun = format!("{list} {}", refused.join(", "));
        Ok(receipt(&added).without(&noun, &causes))
    }
}

impl NameList {
    /// Adds `names` in one request.
    async fn add(self, writer: &Writer<'_>, number: u64, names: &[String]) -> Result<()> {
        match self {
            Self::Labels => add_labels(writer, number, names).await,
            Self::Reviewers => request_reviews(writer, number, names).await,
        }
    }
}

async fn add_labels(writer: &Writer<'_>, number: u64, labels: &[String]) -> Result<()> {
    let path = format!("issues/{number}/labels");
    let reply = writer.post(&path, &json!({ "labels": labels })).await?;
    let applied: Vec<Value> = reply.accepted()?;

    // A forge may report success and skip a label that the repository lacks.
    for label in labels {
        let is_applied = applied
            .iter()
            .filter_map(issues::label_name)
            .any(|name| same_label(name, label));
        if !is_applied {
            let cause = format!("the repository has no label {label}");
            return Err(Error::Refused(cause));
        }
    }
    Ok(())
}

async fn request_reviews(writer: &Writer<'_>, number: u64, reviewers: &[String]) -> Result<()> {
    let mut people = Vec::new();
    let mut teams = Vec::new();
    for name in reviewers {
        match name.split_once('/') {
            Some((_, team)) => teams.push(team),
            None => people.push(name),
        }
    }

    let path = format!("pulls/{number}/requested_reviewers");
    let fields = json!({ "reviewers": people, "team_reviewers": teams });
    match writer.post(&path, &fields).await?.accepted::<Value>() {
        Ok(_) => Ok(()),
        Err(Error::Refused(cause)) if people.is_empty() => {
            let cause = cause.trim_end_matches('.');
            Err(Error::Refused(format!("{cause}. {TEAM_ADVICE}")))
        }
        Err(error) => Err(error),
    }
}
