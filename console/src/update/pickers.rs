//! Makes the lists that the operator chooses from.

use cordon_proto::v1::{Finding, Job, OfferedAnswer, action::Write};

use crate::{
    action::FindingChange,
    describe::{self, Line},
    request::Work,
    state::{
        FILTERS, InboxFilter, InboxOrder, State,
        overlay::{Choice, Picker},
    },
};

/// Lists the filters for all jobs, with the current one selected.
pub fn filters(state: &State) -> Picker {
    let items = FILTERS
        .iter()
        .enumerate()
        .map(|(index, filter)| (Line::plain(filter.name), Choice::Filter(index)));
    Picker {
        title: "Show which jobs?",
        items: items.collect(),
        row: state.all_jobs.filter(),
    }
}

/// Lists the filters for the inbox, with the current one selected.
pub fn inbox_filters(state: &State) -> Picker {
    let mut filters = InboxFilter::FIXED.to_vec();
    let repos = &state.status.repos;
    if repos.len() > 1 {
        filters.extend(repos.iter().map(|it| InboxFilter::Repo(it.name.clone())));
    }

    let row = filters.iter().position(|it| it == state.inbox.filter());
    let item = |filter: InboxFilter| (Line::plain(filter.name()), Choice::InboxFilter(filter));
    Picker {
        title: "Show which jobs?",
        items: filters.into_iter().map(item).collect(),
        row: row.unwrap_or(0),
    }
}

/// Lists the orders for the inbox, with the current one selected.
pub fn inbox_orders(state: &State) -> Picker {
    let item = |order: InboxOrder| (Line::plain(order.name()), Choice::InboxOrder(order));
    Picker {
        title: "In which order?",
        items: InboxOrder::ALL.map(item).into(),
        row: state.inbox.order() as usize,
    }
}

/// Lists the findings of the review `work`, to drop or reword one.
pub fn findings(findings: &[Finding], change: FindingChange, work: &Work) -> Picker {
    let items = findings.iter().zip(1..).map(|(finding, number)| {
        let line = Line::plain(describe::finding_heading(number, finding));
        (line, Choice::Finding(change, work.clone(), number))
    });
    Picker {
        title: match change {
            FindingChange::Drop => "Drop which finding?",
            FindingChange::Reword => "Reword which finding?",
        },
        items: items.collect(),
        row: 0,
    }
}

/// Lists the files of the diff that is in sight, with the file at the top of the screen selected.
pub fn files(state: &State) -> Option<Picker> {
    let content = state.open_job.as_ref()?.content();
    let feed = content.feed.as_ref()?;

    let lines = describe::file_list(&feed.files);
    let choices = feed.files.iter().map(|file| Choice::File(file.offset));
    Some(Picker {
        title: "Files",
        items: lines.into_iter().zip(choices).collect(),
        row: feed.current_file(&content.pane).unwrap_or(0),
    })
}

/// Lists the destinations that a job was denied, to allow one.
pub fn destinations(denied: &[String]) -> Picker {
    let items = denied
        .iter()
        .map(|destination| (Line::plain(destination), Choice::Allow(destination.clone())));
    Picker {
        title: "Allow which destination?",
        items: items.collect(),
        row: 0,
    }
}

/// Lists the strangers' answers to a job's question, each by its author and its first line.
pub fn answers(offered: &[OfferedAnswer]) -> Picker {
    let item = |answer: &OfferedAnswer| {
        let first_line = answer.body.lines().next().unwrap_or_default();
        let line = Line::plain(format!("{}: {first_line}", answer.author));
        (line, Choice::Answer(answer.id.clone()))
    };
    Picker {
        title: "Take which answer?",
        items: offered.iter().map(item).collect(),
        row: 0,
    }
}

/// Lists the current job's links, digests and names, to put one on the clipboard.
pub fn things_to_copy(state: &State) -> Option<Picker> {
    let job = state.current_job()?;
    let detail = state.open_detail();

    let mut items = Vec::new();
    let mut add = |name: &str, text: &str| {
        let line = Line::plain(format!("{name:<10}{text}"));
        items.push((line, Choice::Copy(text.into())));
    };

    if let Some(url) = &job.url {
        add("link", url);
    }
    for write in detail.iter().flat_map(|detail| &detail.published) {
        if let Some(url_start) = write.find("http") {
            add("published", &write[url_start..]);
        }
    }
    if let Some(plan) = &job.plan {
        add("plan", &plan.digest);
    }
    if let Some(branch) = planned_branch(job) {
        add("branch", branch);
    }
    add("commit", &job.sha);
    add("command", &format!("cordon show {}", job.id));
    if let Some(path) = detail.and_then(|detail| detail.quarantine.as_ref()) {
        add("workspace", path);
    }
    if let Some(line) = current_match(state) {
        add("match", line.text());
    }

    Some(Picker {
        title: "Copy",
        items,
        row: 0,
    })
}

/// Returns the branch that the job's plan pushes to. A push is always a plan's first action.
fn planned_branch(job: &Job) -> Option<&str> {
    match &job.plan.as_ref()?.actions.first()?.write {
        Some(Write::Push(push)) => Some(&push.branch),
        _ => None,
    }
}

fn current_match(state: &State) -> Option<&Line> {
    let pane = &state.open_job.as_ref()?.content().pane;
    pane.lines().get(pane.current_match?)
}
