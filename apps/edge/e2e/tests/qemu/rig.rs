//! A minion in QEMU, and a host that is linked to it.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use protocol::{Job, Return, Start, Usage};
use tagbus_tokio::link::{self, Link, Notice, Options};
use tagbus_tokio::{Bus, Event, Limits, Pattern, Scope};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// Far longer than anything should take.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn boot(firmware: &str) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../boot"));
    command.arg(firmware).stdin(Stdio::null()).kill_on_drop(true);
    command
}

pub struct Device {
    qemu: Child,
    sockets: TempDir,
}

impl Device {
    pub fn boot() -> Self {
        let sockets = tempfile::tempdir().unwrap();
        let socket = |name| format!("unix:{}/{name},server=on,wait=off", sockets.path().display());
        let qemu = boot("minion")
            .args(["-serial", &socket("uart"), "-monitor", &socket("monitor")])
            .spawn()
            .unwrap();
        Self { qemu, sockets }
    }

    /// Presses the reset button.
    pub async fn reset(&mut self) {
        let mut monitor = self.connect("monitor").await;
        monitor.write_all(b"system_reset\n").await.unwrap();
        let mut said = Vec::new();
        while said.windows(6).filter(|word| word == b"(qemu)").count() < 2 {
            assert!(monitor.read_buf(&mut said).await.unwrap() > 0);
        }
    }

    async fn connect(&mut self, socket: &str) -> UnixStream {
        loop {
            assert!(self.qemu.try_wait().unwrap().is_none(), "the firmware did not build or boot");
            match UnixStream::connect(self.sockets.path().join(socket)).await {
                Ok(stream) => return stream,
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

pub struct Host {
    pub bus: Bus,
    pub scope: Scope,
    pub start: Start,
    pub notices: watch::Receiver<Vec<Notice>>,
    /// While this is set, about one byte in 300 is damaged in each direction.
    pub is_noisy: Arc<AtomicBool>,
    jobs: u32,
    _tasks: JoinSet<()>,
}

impl Host {
    /// Returns once the minion has announced itself. Its link carries calls, though `TIME` has no server.
    pub async fn attach(device: &mut Device) -> Self {
        let bus: Bus = Bus::new(Limits::default());
        let scope = bus.scope("test").unwrap();
        let start = scope.wait(protocol::START, 10 * PATIENCE).unwrap();
        let uart = device.connect("uart").await;

        let (mut tasks, is_noisy) = (JoinSet::new(), Arc::new(AtomicBool::new(false)));
        let (near, far) = tokio::io::duplex(4096);
        let ((from_device, to_device), (from_host, to_host)) =
            (uart.into_split(), tokio::io::split(far));
        tasks.spawn(carry(from_device, to_host, is_noisy.clone()));
        tasks.spawn(carry(from_host, to_device, is_noisy.clone()));

        let wants = Pattern::prefix(protocol::FROM_MINION);
        let link = Link::builder(bus.scope("link").unwrap(), wants).expose(protocol::TIME);
        let mut link =
            link.forward(bus.serve(protocol::RUN, 16).unwrap()).build(Options::DEFAULT).unwrap();
        let (told, notices) = watch::channel(Vec::new());
        tasks.spawn(async move {
            link::run(&mut link, near, |notice| told.send_modify(|notices| notices.push(notice)))
                .await;
        });
        let start = start.await.unwrap().decode().unwrap();
        Self { bus, scope, start, notices, is_noisy, jobs: 0, _tasks: tasks }
    }

    /// Sends a job's payload. Returns what comes back within `timeout`.
    pub async fn try_raw(&mut self, payload: Vec<u8>, timeout: Duration) -> Option<Return> {
        self.jobs += 1;
        let result =
            self.scope.wait(format!("{}{}", protocol::RETURN, self.jobs), timeout).unwrap();
        self.bus.publish(Event::new(format!("{}{}", protocol::JOB, self.jobs), payload)).unwrap();
        result.await.ok().map(|result| result.decode().unwrap())
    }

    pub async fn run(&mut self, job: Job) -> Return {
        self.try_raw(Event::encode("", &job).unwrap().into_payload(), PATIENCE)
            .await
            .expect("a return")
    }

    /// Asks for the minion's usage until it is `as_wanted`. Its own events come and go.
    pub async fn usage_when(&mut self, as_wanted: impl Fn(&Usage) -> bool) -> Usage {
        let mut last = None;
        for _ in 0..600 {
            let Return::Usage(usage) = self.run(Job::Usage).await else { panic!("no usage") };
            if as_wanted(last.insert(usage)) {
                return usage;
            }
            tokio::time::sleep(Duration::from_millis(37)).await;
        }
        panic!("it stays at {last:?}");
    }

    pub async fn notices_when(&mut self, as_wanted: impl Fn(&[Notice]) -> bool) -> Vec<Notice> {
        let found =
            tokio::time::timeout(PATIENCE, self.notices.wait_for(|notices| as_wanted(notices)));
        found.await.expect("the notices in time").unwrap().clone()
    }
}

async fn carry(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    is_noisy: Arc<AtomicBool>,
) {
    let (mut rng, mut buffer) = (fastrand::Rng::with_seed(1), [0; 512]);
    while let Ok(len @ 1..) = from.read(&mut buffer).await {
        for byte in &mut buffer[..len] {
            if is_noisy.load(SeqCst) && rng.u32(..300) == 0 {
                *byte ^= rng.u8(1..);
            }
        }
        if to.write_all(&buffer[..len]).await.is_err() {
            return;
        }
    }
}
