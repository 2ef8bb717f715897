//! Carries the connections that are made inside a guest or a pod over its link.

use std::{
    fs::{self, Permissions},
    io::{self, BufReader, BufWriter},
    net::Shutdown,
    os::unix::{
        fs::PermissionsExt,
        net::{UnixListener, UnixStream},
    },
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use cordon_helper::{
    link::{Link, Target},
    transfer::{self, Answer},
};

const BUFFER_BYTES: usize = 64 << 10;
const PAUSE: Duration = Duration::from_millis(20);

/// One transfer of files, from the daemon's first order to the guest's answer.
pub struct Transfer(UnixStream);

impl Transfer {
    /// Calls the daemon.
    pub fn open(link: &Arc<Link>) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let stream = link.open(Target::Files)?;
        thread::Builder::new().spawn(move || stream.join(&theirs, Shutdown::Both))?;
        Ok(Self(ours))
    }

    /// Carries out the daemon's orders in the directory `root`.
    pub fn serve(&self, root: &str) -> io::Result<()> {
        let mut orders = BufReader::with_capacity(BUFFER_BYTES, &self.0);
        let mut replies = BufWriter::with_capacity(BUFFER_BYTES, &self.0);
        transfer::serve(Path::new(root), &mut orders, &mut replies)?
    }

    /// Tells the daemon how its orders and what followed them went. Passes `outcome` through.
    pub fn answer<T>(self, outcome: io::Result<T>) -> io::Result<T> {
        Answer::of(&outcome).write_to(&mut &self.0)?;
        outcome
    }
}

/// Listens at `socket`, and carries up to `most_at_once` of its connections to `target`.
pub fn relay(
    link: &Arc<Link>,
    socket: &Path,
    target: Target,
    most_at_once: usize,
) -> io::Result<()> {
    let listener = UnixListener::bind(socket)?;
    fs::set_permissions(socket, Permissions::from_mode(0o666))?;

    let link = link.clone();
    relay_from(listener, move || link.clone(), target, most_at_once)
}

/// Does that for a socket which listens already. Each connection asks for the `link` to use.
pub fn relay_from(
    listener: UnixListener,
    link: impl Fn() -> Arc<Link> + Send + 'static,
    target: Target,
    most_at_once: usize,
) -> io::Result<()> {
    // Each connection holds a clone of this, so its count is the number of connections.
    let open = Arc::new(());
    let take_a_call = move || {
        while Arc::strong_count(&open) > most_at_once {
            thread::sleep(PAUSE);
        }
        let (caller, _) = listener.accept()?;
        let stream = link().open(target)?;
        let counted = open.clone();
        thread::Builder::new().spawn(move || {
            let _counted = counted;
            // A helper must learn at its next write that the daemon has gone.
            stream.join(&caller, Shutdown::Both)
        })
    };

    thread::Builder::new().spawn(move || {
        loop {
            if take_a_call().is_err() {
                thread::sleep(PAUSE);
            }
        }
    })?;
    Ok(())
}
