//! Lists a repository's branches and tags for a new job, while its request is still being judged.

use std::{
    future::pending,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use tokio::{sync::OnceCell, time::timeout};

use crate::{
    forge::Repository,
    git::{GitError, RemoteRefs},
};

/// A run that starts later than this asks for itself.
const LASTS: Duration = Duration::from_secs(10);

/// The listing that the latest poll with a new request began.
#[derive(Default)]
pub struct HeadStart(Mutex<Weak<Listing>>);

/// A repository, and its refs once they have been listed.
pub struct Listing {
    pub repository: Repository,
    refs: OnceCell<RemoteRefs>,
}

impl HeadStart {
    /// Begins a listing in the background.
    pub fn begin(&self, repository: &Repository) {
        let listing = Listing::of(repository.clone());
        *self.0.lock().expect("no holder panics") = Arc::downgrade(&listing);

        tokio::spawn(timeout(LASTS, async move {
            // After a failure, the run asks again and reports what it meets.
            listing.refs().await.ok();
            pending::<()>().await;
        }));
    }

    /// Returns the latest listing, if it is recent. It may still be under way.
    pub fn recent(&self) -> Option<Arc<Listing>> {
        self.0.lock().expect("no holder panics").upgrade()
    }
}

impl Listing {
    /// Returns a listing that has not begun.
    pub fn of(repository: Repository) -> Arc<Self> {
        Arc::new(Self {
            repository,
            refs: OnceCell::new(),
        })
    }

    /// Returns the branches and the tags. The forge is asked unless it has answered already.
    pub async fn refs(&self) -> Result<&RemoteRefs, GitError> {
        let remote = &self.repository.remote;
        self.refs.get_or_try_init(|| remote.refs()).await
    }
}
