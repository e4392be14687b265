//! The listening proxy: it accepts clients, watches over them, and drains them when it stops.

use std::io;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;

use crate::admin::manager::{self, Peer};
use crate::admin::{Proxy, web};
use crate::config::{Config, System};
use crate::execute::Engine;
use crate::layout::Refusal;
use crate::layout::presence::Presence;
use crate::service::{ControlSocket, Home, SpareDescriptor, Workers, accept_client};
use crate::session;
use crate::transaction::{Activities, Status};
use crate::wire::{ErrorKind, SqlError};

const SWEEP_PERIOD: Duration = Duration::from_millis(250);
/// How long running statements and open transactions may go on once the proxy is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(10);
/// How long a login or statement that is past its time may take to stop before its session is closed.
const KILL_GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot catch SIGHUP: {0}")]
    Signal(io::Error),
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("the files do not fit the stored rows:\n{0}")]
    Layout(Refusal),
}

pub struct Server {
    proxy: Arc<Proxy>,
    listener: TcpListener,
    manager: TcpListener,
    http: Option<TcpListener>,
    control: Option<ControlSocket>,
    hangups: Signal,
    presence: Presence,
    workers: Workers,
}

/// Removes a session from the list, however its task ends.
struct Registration(Arc<Activities>, u32);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.remove(self.1);
    }
}

impl Server {
    pub async fn bind(config: Config) -> Result<Self, StartError> {
        let proxy = Proxy::new(config);
        let presence = proxy.admit().await.map_err(StartError::Layout)?;
        let system = &proxy.engine().config.system;
        Ok(Self {
            listener: listen(system, system.server_port)?,
            manager: listen(system, system.manager_port)?,
            http: system.http_port.map(|port| listen(system, port)).transpose()?,
            control: None,
            hangups: signal(SignalKind::hangup()).map_err(StartError::Signal)?,
            workers: Workers::start().map_err(StartError::Thread)?,
            presence,
            proxy,
        })
    }

    /// Lets commands such as `reload` reach this server.
    pub fn take_commands_in(&mut self, home: &Home) -> io::Result<()> {
        self.control = Some(ControlSocket::bind(home)?);
        Ok(())
    }

    /// Serves until `shutdown`, then drains.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let Self { proxy, listener, manager, http, control, hangups, presence, workers } = self;
        proxy.engine().statistics.note_time_of_day();
        let mut background = JoinSet::new();
        let in_force = proxy.clone();
        background.spawn(presence.keep(move || in_force.engine().config.clone()));
        background.spawn(crate::execute::heed_other_proxies(proxy.engine()));
        background.spawn(attend_engines(proxy.clone()));
        background.spawn(persevere(proxy.clone(), enforce_timeouts));
        background.spawn(reload_on(hangups, proxy.clone()));
        background.spawn(serve_managers(manager, proxy.clone()));
        if let Some(http) = http {
            background.spawn(web::serve(http, proxy.clone()));
        }
        if let Some(control) = control {
            background.spawn(serve_owner(control, proxy.clone()));
        }
        tokio::select! {
            () = shutdown => {}
            () = serve_clients(listener, &proxy, &workers) => {}
        }
        proxy.engine().is_offline.store(true, Ordering::Relaxed);
        let deadline = Instant::now() + DRAIN_TIME;
        while proxy.activities.count() > 0 {
            let is_late = Instant::now() > deadline;
            proxy.activities.all().iter().for_each(|each| {
                each.close_if(|status| is_late || !(status.is_busy || status.in_transaction))
            });
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        background.shutdown().await;
    }
}

fn listen(system: &System, port: u16) -> Result<TcpListener, StartError> {
    let address = SocketAddr::new(system.bind_ip, port);
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(system.backlog)
    };
    listen().map_err(|cause| StartError::Listen { address, cause })
}

async fn accepted<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(client) => return client,
            Err(error) => {
                // Usually a lack of descriptors, which only time can mend.
                tracing::warn!("cannot accept a client: {error}");
                tokio::time::sleep(SWEEP_PERIOD).await;
            }
        }
    }
}

async fn serve_clients(listener: TcpListener, proxy: &Proxy, workers: &Workers) {
    let spare = SpareDescriptor::default();
    loop {
        let accept = || async {
            let (socket, address) = accept_client(&listener, &spare).await?;
            Ok((socket.into_std()?, address))
        };
        let (socket, address) = accepted(accept).await;
        let activity = proxy.activities.register(address);
        let registration = Registration(proxy.activities.clone(), activity.id);
        let (engine, activities, own) = (proxy.engine(), proxy.activities.clone(), activity.clone());
        // Made inside the task: a future that is moved in is stored twice.
        let task = workers.least_busy().spawn(async move {
            if let Err(error) = session::serve(socket, engine, activities, own).await {
                tracing::debug!(session = registration.1, "client left: {error}");
            }
            drop(registration);
        });
        activity.runs_as(task.abort_handle());
    }
}

async fn serve_managers(listener: TcpListener, proxy: Arc<Proxy>) {
    loop {
        let (socket, address) = accepted(|| listener.accept()).await;
        tokio::spawn(manager::serve(proxy.clone(), socket, Peer::Remote(address.ip().to_canonical())));
    }
}

async fn serve_owner(control: ControlSocket, proxy: Arc<Proxy>) {
    loop {
        let socket = accepted(|| control.accept()).await;
        tokio::spawn(manager::serve(proxy.clone(), socket, Peer::Owner));
    }
}

async fn reload_on(mut hangups: Signal, proxy: Arc<Proxy>) {
    while hangups.recv().await.is_some() {
        // The outcome is in the log.
        let _ = AssertUnwindSafe(proxy.reload()).catch_unwind().await;
    }
}

/// Begins work again after a panic, since every client depends on it.
async fn persevere<T: Clone, F: Future<Output = ()>>(subject: T, work: impl Fn(T) -> F) {
    while AssertUnwindSafe(work(subject.clone())).catch_unwind().await.is_err() {
        tokio::time::sleep(SWEEP_PERIOD).await;
    }
}

/// Gives each engine that comes into force its background work.
async fn attend_engines(proxy: Arc<Proxy>) {
    let mut attendants = JoinSet::new();
    loop {
        let engine = proxy.engine();
        attendants.spawn(persevere((engine.clone(), proxy.clone()), |(engine, proxy)| attend(engine, proxy)));
        engine.replacement().await;
        while attendants.try_join_next().is_some() {}
    }
}

/// An engine's background work, which ends when nothing runs under it any more.
async fn attend(engine: Arc<Engine>, proxy: Arc<Proxy>) {
    let period = engine.config.system.heartbeat_period;
    let sessions = || {
        let mut sessions = proxy.activities.all();
        sessions.retain(|session| session.status().generation == engine.generation);
        sessions
    };
    tokio::select! {
        _ = join_all(engine.backends.hosts().map(|(_, host)| host.watch(period))) => {}
        () = proxy.settle_layout(&engine) => {}
        () = engine.coordinator.run(sessions, proxy.retirement(&engine)) => {}
    }
    engine.backends.close_unshared(&proxy.engine().backends);
}

/// One sweep for all sessions costs less than a timer for each command.
async fn enforce_timeouts(proxy: Arc<Proxy>) {
    loop {
        tokio::time::sleep(SWEEP_PERIOD).await;
        let engine = proxy.engine();
        engine.statistics.note_time_of_day();
        let system = &engine.config.system;
        let allowed = |status: &Status| match (&status.user, status.is_busy) {
            (None, _) => system.auth_timeout + KILL_GRACE,
            (_, false) => system.idle_timeout,
            (_, true) => system.execute_timeout + KILL_GRACE,
        };
        for activity in proxy.activities.all() {
            let is_removed = |name: &String| engine.returning_user(name, activity.address.ip()).is_err();
            activity.close_if(|status| {
                status.generation < engine.generation
                    && !status.is_busy
                    && status.user.as_ref().is_some_and(is_removed)
            });
            activity.close_if(|status| status.since.elapsed() > allowed(status));
            let limit = system.execute_timeout;
            let is_overdue = move |status: &Status| status.is_busy && status.since.elapsed() > limit;
            if is_overdue(&activity.status()) && activity.interruption().is_none() {
                let reason = SqlError::new(
                    ErrorKind::ER_QUERY_INTERRUPTED,
                    format!("The statement ran longer than sqlExecuteTimeout ({limit:?})"),
                );
                let backends = engine.backends.clone();
                tokio::spawn(async move { activity.interrupt_if(is_overdue, reason, &backends).await });
            }
        }
    }
}
