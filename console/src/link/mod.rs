//! The console's connection to the daemon. Each request runs as a task, and answers with events.

mod calls;
mod errors;
mod order;
mod watch;

use std::{
    collections::HashMap,
    mem::{Discriminant, discriminant},
    path::Path,
};

use cordon_proto::Client;
use tokio::{sync::mpsc::Sender, task::JoinSet};

use crate::{
    event::{Event, Notice},
    request::{Request, Source},
};

/// Sends requests to the daemon, and watches it for changes. Dropping it ends all its tasks.
pub struct Link {
    client: Client,
    events: Sender<Event>,
    /// The watch, and the requests that change something. No later request cancels these.
    lasting: JoinSet<()>,
    /// The latest query of each kind. Each set has one task, and dropping the set cancels it.
    queries: HashMap<QueryKind, JoinSet<()>>,
}

/// What a query is for. A new query cancels the last one of the same kind.
#[derive(PartialEq, Eq, Hash)]
enum QueryKind {
    /// A read of a log, of evidence or of a diff. One of each can be under way.
    Read(Discriminant<Source>),
    Other(Discriminant<Request>),
}

impl Link {
    /// Starts to watch the daemon at `socket`. Its news, and every answer, go to `events`.
    ///
    /// The client's channel connects again by itself, to whichever daemon has the socket by then.
    pub fn start(socket: &Path, client: Client, events: Sender<Event>) -> Self {
        let mut lasting = JoinSet::new();
        lasting.spawn(watch::keep_watching(socket.to_owned(), events.clone()));
        Self {
            client,
            events,
            lasting,
            queries: HashMap::new(),
        }
    }

    /// Starts a request, and returns at once. A failure comes back as a notice.
    pub fn send(&mut self, request: Request) {
        // A set keeps its finished tasks until they are collected.
        while self.lasting.try_join_next().is_some() {}

        if request == Request::StopReading {
            self.queries
                .retain(|kind, _| !matches!(kind, QueryKind::Read(_)));
            return;
        }

        let kind = query_kind(&request);
        let task = run(self.client.clone(), request, self.events.clone());
        match kind {
            Some(kind) => {
                self.queries.remove(&kind);
                self.queries.entry(kind).or_default().spawn(task);
            }
            None => {
                self.lasting.spawn(task);
            }
        }
    }
}

/// Returns `None` for a request that changes something, and so is no query.
fn query_kind(request: &Request) -> Option<QueryKind> {
    match request {
        Request::Order(..) | Request::Edit(_) => None,
        Request::Read { source, .. } => Some(QueryKind::Read(discriminant(source))),
        Request::Detail(_)
        | Request::MarkedDetails(_)
        | Request::Glance(_)
        | Request::Preview(_)
        | Request::Figures(_)
        | Request::JobPage(_)
        | Request::Search { .. }
        | Request::Browse { .. }
        | Request::Why { .. }
        | Request::AuditPage(_)
        | Request::StopReading => Some(QueryKind::Other(discriminant(request))),
    }
}

async fn run(client: Client, request: Request, events: Sender<Event>) {
    let is_query = query_kind(&request).is_some();
    let Err(error) = calls::call(client, request, &events).await else {
        return;
    };

    // When the daemon goes, the header says so, and what was being read is asked for again.
    if is_query && errors::is_broken_connection(&error) {
        return;
    }
    let notice = Notice::Error(errors::cause(&error));
    events.send(Event::Notice(notice)).await.ok();
}
