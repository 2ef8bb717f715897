//! The daemon's end of a pod's link. It calls the keeper again whenever the `exec` breaks.

use std::{
    io,
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use cordon_helper::{
    link::{Event, Link, Session, Stream, Target, Verdict},
    pod::{ATTACH, WINDOW_FOR_FILES},
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    io::{AsyncWriteExt, copy},
    sync::{Mutex, mpsc, oneshot, watch},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    manifest::KEEPER,
    pod::{Pod, read_all},
    unconfirmed::Unconfirmed,
};
use crate::{
    os::files::blocking,
    sandbox::{oci::container::HELPER, transfer::Channel},
};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// This is more calls than a keeper carries at once.
const WAITING_CALLS: usize = 160;

/// The link to one keeper. Dropping it closes it.
pub struct Line {
    pub session: Arc<Session>,
    pub news: watch::Receiver<News>,
    /// The calls that were made in the pod to each of the daemon's sockets.
    pub log: Calls,
    pub gateway: Calls,
    pub terminal: Calls,
    link: Arc<Link>,
    files: Mutex<mpsc::Receiver<Stream>>,
    dialing: AbortOnDropHandle<()>,
}

/// What the keeper has said.
#[derive(Clone, Copy, Default)]
pub struct News {
    /// The worker's exit status, once all its processes are dead.
    pub status: Option<i32>,
    /// The cluster is stopping the pod.
    pub is_stopping: bool,
    /// The line has ended for good.
    pub is_closed: bool,
}

/// Calls that wait to be taken.
#[derive(Clone)]
pub struct Calls(Arc<Mutex<mpsc::Receiver<UnixStream>>>);

impl Line {
    /// Begins a session with the pod's keeper, which ends any session of an earlier daemon's.
    pub fn open(pod: Arc<Pod>, unconfirmed: Arc<Unconfirmed>) -> Result<Self> {
        let session = Arc::<Session>::default();
        let link = Link::with_window_for_files(session.port(), WINDOW_FOR_FILES);
        let (tell, news) = watch::channel(News::default());
        let (offer_files, files) = mpsc::channel(1);
        let [
            (to_the_log, log),
            (to_the_gateway, gateway),
            (to_the_terminal, terminal),
        ] = [(); 3].map(|()| Calls::new());

        let name = pod.name.clone();
        let listened = link.clone();
        let carrying = session.clone();
        let listen = move || {
            let mut port = carrying.port();
            while let Ok(event) = listened.receive(&mut port) {
                match event {
                    Event::Opened(stream, Target::Files) => drop(offer_files.try_send(stream)),
                    Event::Opened(stream, Target::Log(_)) => pass_on(stream, &to_the_log),
                    Event::Opened(stream, Target::Gateway) => pass_on(stream, &to_the_gateway),
                    Event::Opened(stream, Target::Terminal) => pass_on(stream, &to_the_terminal),
                    Event::Ended(_, Verdict::Status(status)) => {
                        unconfirmed.confirm(&name);
                        tell.send_modify(|news| news.status = Some(status.into()));
                    }
                    Event::Ended(..) => break,
                    Event::Stop => tell.send_modify(|news| news.is_stopping = true),
                }
            }
            // This comes first, since a transfer that breaks off asks whether the line was closed.
            tell.send_modify(|news| news.is_closed = true);
            carrying.close();
            listened.close();
        };
        let dialing = keep_dialing(pod, session.clone(), getrandom::u64()?);
        thread::Builder::new().spawn(listen)?;

        Ok(Self {
            session,
            news,
            log,
            gateway,
            terminal,
            link,
            files: Mutex::new(files),
            dialing: AbortOnDropHandle::new(tokio::spawn(dialing)),
        })
    }

    /// Waits until `read` makes something of the keeper's news.
    pub async fn until<T>(&self, read: impl Fn(&News) -> Option<T>) -> T {
        let mut news = self.news.clone();
        let found = news.wait_for(|news| read(news).is_some()).await.ok();
        match found.and_then(|news| read(&news)) {
            Some(found) => found,
            None => std::future::pending().await,
        }
    }

    /// Runs one transfer of files. It goes on across broken connections, until the line is closed.
    pub async fn transfer(
        &self,
        work: impl FnOnce(Channel) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let offered = self.files.lock().await.recv().await;
        let socket = socket_for(offered.context("the link to the pod has ended")?)?;
        let channel = Channel::new(socket.try_clone()?, socket);
        blocking(move || work(channel)).await
    }

    /// Asks the keeper to stop the worker. The request waits if there is no connection.
    pub fn ask_to_stop(&self) {
        let link = self.link.clone();
        tokio::task::spawn_blocking(move || link.send_stop());
    }

    /// Ends every stream, which cuts the worker off from its gateway.
    pub fn close(&self) {
        self.dialing.abort();
        self.session.close();
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.close();
    }
}

impl Calls {
    fn new() -> (mpsc::Sender<UnixStream>, Self) {
        let (sender, calls) = mpsc::channel(WAITING_CALLS);
        (sender, Self(Arc::new(Mutex::new(calls))))
    }

    /// Returns the calls as they come. They never end, since a closed line shows in other ways.
    pub fn as_they_come(&self) -> BoxStream<'static, io::Result<tokio::net::UnixStream>> {
        let next = |calls: Self| async move {
            let call = calls.0.lock().await.recv().await?;
            Some((for_tokio(call), calls))
        };
        let calls = stream::unfold(self.clone(), next);
        calls.chain(stream::pending()).boxed()
    }
}

/// A call that the host has no room for is dropped, and the line goes on.
fn pass_on(stream: Stream, calls: &mpsc::Sender<UnixStream>) {
    match socket_for(stream) {
        Ok(socket) => drop(calls.try_send(socket)),
        Err(error) => tracing::warn!("cannot take a connection from a pod: {error}"),
    }
}

fn socket_for(stream: Stream) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    thread::Builder::new().spawn(move || stream.join(&theirs, Shutdown::Write))?;
    Ok(ours)
}

fn for_tokio(socket: UnixStream) -> io::Result<tokio::net::UnixStream> {
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket)
}

async fn keep_dialing(pod: Arc<Pod>, session: Arc<Session>, name: u64) {
    let mut pause = FIRST_PAUSE;
    while !pod.state.borrow().keeper_is_lost() {
        let began = Instant::now();
        let Err(error) = carry(&pod, &session, name).await else {
            break;
        };
        let obstacle = format!("the link to the pod {} is down: {error:#}", pod.name);
        pod.set_obstacle(Some(obstacle));

        let had_worked = began.elapsed() > LONGEST_PAUSE;
        pause = if had_worked {
            FIRST_PAUSE
        } else {
            LONGEST_PAUSE.min(pause * 2)
        };
        sleep(pause).await;
    }
    session.close();
}

/// Carries the session on one `exec`. It returns `Ok` only if the session cannot be resumed.
async fn carry(pod: &Pod, session: &Arc<Session>, name: u64) -> Result<()> {
    let command = [HELPER.into(), ATTACH.into()];
    let mut process = pod.server.exec(&pod.name, KEEPER, &command, true).await?;
    let mut input = process.stdin().context("the input is taken")?;
    let mut output = process.stdout().context("the output is taken")?;
    let errors = read_all(process.stderr());
    input.write_u64(name).await?;

    let (ours, theirs) = UnixStream::pair()?;
    let (tell, carried) = oneshot::channel();
    let session = session.clone();
    thread::Builder::new().spawn(move || tell.send(session.carry_on(theirs)))?;

    let (mut from_the_session, mut to_the_session) = for_tokio(ours)?.into_split();
    let pumping = async move {
        tokio::select! {
            _ = copy(&mut output, &mut to_the_session) => {}
            _ = copy(&mut from_the_session, &mut input) => {}
            Err(_) = errors => {}
        }
        // With the socket closed, the session's thread says what went wrong.
        drop((from_the_session, to_the_session));
        std::future::pending().await
    };
    let carried = tokio::select! {
        carried = carried => carried.map_err(|_| anyhow!("its thread has failed"))?,
        never = pumping => never,
    };
    match carried {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(()),
        Ok(()) | Err(_) => bail!("its connection broke, or went silent"),
    }
}
