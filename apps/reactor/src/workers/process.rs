//! One worker under its keeper, and the three pipes to it.

use std::fmt;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tagbus_service::units::show_size;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::timeout;
use uzers::os::unix::UserExt;

use super::keeper;
use super::voice::Voice;
use crate::config::Worker;

/// How long a keeper has to end its family.
const KEEPER_PATIENCE: Duration = Duration::from_secs(2);

const READ_LEN: usize = 4096;
const LOGGED_LEN_MAX: usize = 500;

/// These are the daemon's own.
const WITHHELD: [&str; 4] = ["TAGBUS_TOKEN", "NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"];

pub(super) struct Process {
    pub(super) keeper: u32,
    stdin: ChildStdin,
    /// How much of the last request went into the pipe.
    sent: usize,
    output: Output,
}

struct Output {
    spec: Arc<Worker>,
    voice: Arc<Voice>,
    child: Child,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    answer: Vec<u8>,
    /// On either pipe, since the last request.
    bytes: usize,
    /// The start of the line of standard error that is coming, and the last that has come.
    words: Vec<u8>,
    last_words: String,
}

/// Why a worker can be used no longer.
pub(super) enum Fault {
    Exited(Option<ExitStatus>, String),
    Flooded(usize),
    /// With the start of what it wrote.
    Unasked(String),
    Hung(Duration),
    Garbled(String),
}

impl Fault {
    fn unasked(output: &[u8]) -> Self {
        Self::Unasked(String::from_utf8_lossy(output[..output.len().min(100)].trim_ascii()).into())
    }

    pub(super) fn is_clean_exit(&self) -> bool {
        matches!(self, Self::Exited(Some(status), _) if status.success())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status, last_words) => {
                match status.map_or((None, None), |it| (it.code(), it.signal())) {
                    (Some(code @ ..=keeper::SIGNALLED), _) | (Some(code @ 193..), _) => {
                        write!(f, "exited with status {code}")
                    }
                    (Some(code), _) => {
                        write!(f, "was ended by signal {}", code - keeper::SIGNALLED)
                    }
                    (None, Some(signal)) => write!(f, "was ended by signal {signal}"),
                    (None, None) => f.write_str("has gone"),
                }?;
                if last_words.is_empty() {
                    Ok(())
                } else {
                    write!(f, ", after saying {last_words:?}")
                }
            }
            Self::Flooded(max) => {
                write!(f, "wrote more than max_output, which is {}", show_size(*max as u64))
            }
            Self::Unasked(text) => write!(
                f,
                "wrote {text:?}, which has a line that it was not asked for; answer each request with one, and print anything else to standard error"
            ),
            Self::Hung(time) => {
                write!(f, "did not answer in {time:?}; if it has, it must flush its output")
            }
            Self::Garbled(problem) => f.write_str(problem),
        }
    }
}

impl Process {
    pub(super) fn start(spec: &Arc<Worker>, voice: Arc<Voice>) -> io::Result<Self> {
        let mut command = keeper::command(&spec.command);
        if let Some(user) = spec.account().map_err(io::Error::other)? {
            command.uid(user.uid()).gid(user.primary_group_id());
            command
                .env("HOME", user.home_dir())
                .env("USER", user.name())
                .env("LOGNAME", user.name());
        }
        WITHHELD.iter().for_each(|name| _ = command.env_remove(name));
        // Python holds its output back by default, and the answer would never come.
        command.env("PYTHONUNBUFFERED", "1").envs(&spec.env).current_dir(&spec.dir);
        command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = tokio::process::Command::from(command).spawn()?;
        let (keeper, stdin) =
            child.id().zip(child.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let (stdout, stderr, spec) = (child.stdout.take(), child.stderr.take(), spec.clone());
        let (answer, bytes, words, last_words) = Default::default();
        Ok(Self {
            keeper,
            stdin,
            sent: 0,
            output: Output { spec, voice, child, stdout, stderr, answer, bytes, words, last_words },
        })
    }

    /// Sends a line, and returns the one that answers it.
    pub(super) async fn ask(
        &mut self,
        mut request: mpsc::Receiver<Vec<u8>>,
    ) -> Result<Vec<u8>, Fault> {
        (self.sent, self.output.bytes) = (0, 0);
        self.output.last_words.clear();
        let (mut is_open, mut piece, mut at) = (true, Vec::new(), 0);
        let answer = loop {
            let (unsent, is_last) = (&piece[at..], piece.ends_with(b"\n"));
            tokio::select! {
                biased;
                written = self.stdin.write(unsent), if is_open && !unsent.is_empty() => {
                    is_open = written.map(|len| (self.sent, at) = (self.sent + len, at + len)).is_ok();
                }
                Some(next) = request.recv(), if unsent.is_empty() && !is_last => (piece, at) = (next, 0),
                line = self.output.next_line() => break line?,
            }
        };
        if at < piece.len() || !piece.ends_with(b"\n") || self.is_request_unread() {
            Err(Fault::unasked(&answer))
        } else {
            Ok(answer)
        }
    }

    /// Whether it has read none of the last request, which another worker can then be given.
    pub(super) fn is_request_unread(&self) -> bool {
        rustix::io::ioctl_fionread(&self.stdin).is_ok_and(|unread| unread >= self.sent as u64)
    }

    /// Watches it while it has no request. It is cancel safe.
    pub(super) async fn idle_fault(&mut self) -> Fault {
        self.output.next_line().await.map_or_else(|fault| fault, |line| Fault::unasked(&line))
    }

    /// Ends it with all its children. It has `grace` to go by itself, at the end of its input.
    pub(super) async fn end(self, grace: Duration) {
        let Self { keeper, stdin, mut output, .. } = self;
        drop(stdin);
        if !grace.is_zero() {
            _ = timeout(grace, async { while output.next_line().await.is_ok() {} }).await;
        }
        let (child, Some(keeper)) = (&mut output.child, Pid::from_raw(keeper.cast_signed())) else {
            return;
        };
        if child.id().is_some() {
            _ = [Signal::TERM, Signal::CONT].map(|signal| kill_process(keeper, signal));
        }
        // A keeper that did not end by its own hand has not ended the others.
        let exit = timeout(KEEPER_PATIENCE, child.wait()).await;
        if !matches!(exit, Ok(Ok(status)) if status.code().is_some()) {
            _ = kill_process_group(keeper, Signal::KILL);
        }
    }
}

impl Output {
    /// The next line of standard output that is not blank. It is cancel safe.
    async fn next_line(&mut self) -> Result<Vec<u8>, Fault> {
        let mut chunk = [0; READ_LEN];
        while self.bytes <= self.spec.max_output {
            let had = self.answer.len();
            self.answer.reserve(READ_LEN);
            let errors = async { Some(self.stderr.as_mut()?.read(&mut chunk).await) };
            let output = async { Some(self.stdout.as_mut()?.read_buf(&mut self.answer).await) };
            tokio::select! {
                biased;
                Some(read) = errors => match read {
                    Ok(len @ 1..) => self.log(&chunk[..len]),
                    _ => self.stderr = None,
                },
                Some(read) = output => match read {
                    Ok(1..) => if let Some(line) = self.take_line(had)? {
                        return Ok(line);
                    },
                    _ => self.stdout = None,
                },
                status = self.child.wait() => {
                    self.log(b"\n");
                    return Err(Fault::Exited(status.ok(), std::mem::take(&mut self.last_words)));
                }
            }
        }
        Err(Fault::Flooded(self.spec.max_output))
    }

    /// What is new in `answer` starts at `had`.
    fn take_line(&mut self, had: usize) -> Result<Option<Vec<u8>>, Fault> {
        self.bytes += self.answer.len() - had;
        if had == 0 {
            self.answer.drain(..self.answer.len() - self.answer.trim_ascii_start().len());
        }
        match memchr::memchr(b'\n', &self.answer[had..]).map(|end| had + end) {
            _ if self.bytes > self.spec.max_output => Ok(None),
            None => Ok(None),
            Some(end) if self.answer[end..].trim_ascii().is_empty() => {
                Ok(Some(std::mem::take(&mut self.answer)))
            }
            Some(_) => Err(Fault::unasked(&self.answer)),
        }
    }

    fn log(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.words.extend(piece.iter().take(LOGGED_LEN_MAX - self.words.len()));
            if piece.ends_with(b"\n") {
                if let words @ [_, ..] = self.words.trim_ascii() {
                    self.last_words = String::from_utf8_lossy(words).into();
                    self.voice.say(&self.spec.name, &self.last_words);
                }
                self.words.clear();
            }
        }
    }
}
