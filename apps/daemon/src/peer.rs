//! Who is at the other end of a connection.

use std::fmt;
use std::io::Read;
use std::net::SocketAddr;

use tokio::net::UnixStream;

const COMMAND_LEN_MAX: u64 = 512;
const WORDS_SHOWN: usize = 4;

/// The process at the other end, as far as the system tells.
pub(crate) struct Peer {
    pub(crate) pid: Option<i32>,
    pub(crate) uid: Option<u32>,
    pub(crate) command: String,
}

impl Peer {
    pub(crate) fn of(socket: &UnixStream) -> Self {
        let credentials = socket.peer_cred().ok();
        let pid = credentials.and_then(|it| it.pid()).filter(|&pid| pid > 0);
        let mut command = Vec::new();
        if let Some(Ok(file)) = pid.map(|pid| std::fs::File::open(format!("/proc/{pid}/cmdline"))) {
            _ = file.take(COMMAND_LEN_MAX).read_to_end(&mut command);
        }
        let command = String::from_utf8_lossy(&command).replace('\0', " ").trim_end().to_owned();
        Self { pid, uid: credentials.map(|it| it.uid()), command }
    }

    pub(crate) fn at(address: SocketAddr) -> Self {
        Self { pid: None, uid: None, command: format!("tcp {address}") }
    }

    /// The start of its command. Later words may be a job's secrets.
    pub(crate) fn name<'a>(&'a self) -> String {
        let words = self.command.split(' ').take_while(|word| !word.contains(['=', '{']));
        // An interpreter and its script are known by their last names.
        let short = |(place, word): (usize, &'a str)| {
            word.rsplit('/').next().filter(|_| place < 2).unwrap_or(word)
        };
        words.take(WORDS_SHOWN).enumerate().map(short).collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pid {
            Some(pid) => write!(f, "pid {pid} {:?}", self.name()),
            None => write!(f, "{:?}", self.name()),
        }
    }
}
