//! Accepts connections, and closes idle ones, which each hold a file descriptor.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::ConnectInfo,
};
use futures::StreamExt;
use gaswise_bus::Shutdown;
use hyper::{
    Request,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::{GracefulShutdown, Watcher},
    service::TowerToHyperService,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::{Notify, Semaphore},
    time::{Sleep, sleep, timeout},
};

/// How long a client may take over a request's headers, leave a connection idle, or neither send
/// nor read in the middle of a body.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_CONNECTIONS: u64 = 8192;
/// A connection's buffer, which must hold a request's headers.
const BUFFER_BYTES: usize = 64 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const STOP_GRACE: Duration = Duration::from_secs(3);

/// What a connection is doing. At the limit, the one that sorts first is closed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    WaitingForClient(Instant),
    Answering(Instant),
}

/// One open connection. Each request carries it as an extension.
pub struct Connection {
    activity: Mutex<Activity>,
    evicted: Notify,
}

impl Connection {
    pub fn waits_for_client(&self) {
        *lock(&self.activity) = Activity::WaitingForClient(Instant::now());
    }

    pub fn answers(&self) {
        *lock(&self.activity) = Activity::Answering(Instant::now());
    }
}

/// Serves until a stop is requested.
pub async fn serve(listener: TcpListener, router: Router, shutdown: Shutdown) {
    let room = Arc::new(Semaphore::new(connection_limit()));
    let open = Arc::new(Mutex::new(BTreeMap::<u64, Arc<Connection>>::new()));
    let graceful = GracefulShutdown::new();
    for number in (0..).take_while(|_| !shutdown.requested()) {
        let (stream, client) = match timeout(ACCEPT_PAUSE, listener.accept()).await {
            Ok(Ok(accepted)) => accepted,
            Ok(Err(_)) => {
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
            Err(_) => continue,
        };
        // Making room, in place of refusing, keeps probes and advice answered during a flood.
        if room.available_permits() == 0
            && let Some(idlest) = lock(&open).values().min_by_key(|other| *lock(&other.activity))
        {
            idlest.evicted.notify_one();
        }
        let permit = room.clone().acquire_owned().await;
        let activity = Mutex::new(Activity::WaitingForClient(Instant::now()));
        let connection = Arc::new(Connection { activity, evicted: Notify::new() });
        lock(&open).insert(number, connection.clone());
        let talk = talk(stream, client, router.clone(), connection.clone(), graceful.watcher());
        let open = open.clone();
        let task = tokio::spawn(async move {
            tokio::select! {
                () = talk => {}
                () = connection.evicted.notified() => {}
            }
        });
        // Apart from the task, so that a handler which panics still gives its place back.
        tokio::spawn(async move {
            let _ = task.await;
            let mut open = lock(&open);
            open.remove(&number);
            drop(permit);
        });
    }
    drop(listener);
    let _ = timeout(STOP_GRACE, graceful.shutdown()).await;
}

/// Half of the process's file descriptors, so that stores, brokers and audits always have theirs.
fn connection_limit() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(2 * MAX_CONNECTIONS);
    if current.is_some_and(|files| files < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (files / 2).clamp(1, MAX_CONNECTIONS) as usize
}

async fn talk(
    stream: TcpStream,
    client: SocketAddr,
    router: Router,
    connection: Arc<Connection>,
    watcher: Watcher,
) {
    let _ = stream.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        connection.answers();
        request.extensions_mut().insert(ConnectInfo(client));
        request.extensions_mut().insert(connection.clone());
        let (response, answering) = (router.call(request), Answering(connection.clone()));
        async move { response.await.map(|response| response.map(|body| answering.until_end(body))) }
    });
    let exchange = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(CLIENT_TIMEOUT)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(Socket { stream, stalled: None }), service);
    // A client that goes away is no fault of the server's.
    let _ = watcher.watch(exchange).await;
}

/// Once it is dropped, its connection waits for the client again.
struct Answering(Arc<Connection>);

impl Answering {
    /// A stream is still being answered for as long as it lasts.
    fn until_end(self, body: Body) -> Body {
        if body.size_hint().exact().is_some() {
            return body;
        }
        Body::from_stream(body.into_data_stream().inspect(move |_| self.0.answers()))
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.waits_for_client();
    }
}

/// A stream whose writes fail when the client has stopped reading.
struct Socket {
    stream: TcpStream,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let stalled = self.stalled.get_or_insert_with(|| Box::pin(sleep(CLIENT_TIMEOUT)));
        ready!(stalled.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
