//! Makes the listening sockets, with Salt's owner and permissions, and removes them.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use socket2::{Domain, SockAddr, Socket, Type};
use tagbus_salt::internal::{PUB_SOCKET, PULL_SOCKET, native};
use tokio::net::{TcpListener, TcpSocket, UnixListener};

use crate::endpoints::Endpoints;
use crate::error::Error;

/// The system lowers this to its own limit.
const BACKLOG: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Door {
    Native,
    Pub,
    Pull,
}

pub(crate) enum Listener {
    Unix(UnixListener),
    Tcp(TcpListener),
}

/// The socket files that this daemon made, each with its inode.
pub(crate) struct Sockets {
    files: Vec<(PathBuf, u64)>,
    /// Locked, so that two daemons that start together cannot both take over.
    _dir: Option<File>,
}

impl Sockets {
    pub(crate) fn open(endpoints: &Endpoints) -> Result<(Self, Vec<(Door, Listener)>), Error> {
        let (dir, owner) = open_dir(endpoints).map_err(failure(endpoints.dir.display()))?;
        if let Err(fs::TryLockError::WouldBlock) = dir.try_lock() {
            return Err(Error::InUse(endpoints.dir.display().to_string()));
        }
        // Pull is last, since that is the one which a master's start-up scripts wait for.
        let doors = [
            (Door::Native, native::SOCKET, 0o600, None),
            (Door::Pub, PUB_SOCKET, endpoints.pub_mode, endpoints.tcp_ports.map(|ports| ports.0)),
            (Door::Pull, PULL_SOCKET, 0o600, endpoints.tcp_ports.map(|ports| ports.1)),
        ];
        for (_, name, ..) in doors {
            check_not_live(&endpoints.dir.join(name))?;
        }
        let (mut sockets, mut listeners) =
            (Self { files: Vec::new(), _dir: Some(dir) }, Vec::new());
        for (door, name, mode, port) in doors {
            let path = endpoints.dir.join(name);
            _ = fs::remove_file(&path);
            let listener = match port {
                Some(port) => {
                    let address = SocketAddr::from((Ipv6Addr::LOCALHOST, port));
                    match endpoints.is_ipv6.then(|| listen_on_port(address)) {
                        // The machine has no IPv6, so Salt cannot use it either.
                        Some(Err(error)) if error.kind() != io::ErrorKind::AddrInUse => {}
                        Some(listener) => listeners
                            .push((door, Listener::Tcp(listener.map_err(failure(address))?))),
                        None => {}
                    }
                    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
                    Listener::Tcp(listen_on_port(address).map_err(failure(address))?)
                }
                None => Listener::Unix(
                    sockets.listen(&path, mode, owner).map_err(failure(path.display()))?,
                ),
            };
            listeners.push((door, listener));
        }
        Ok((sockets, listeners))
    }

    /// The one socket of a daemon that is attached to the publisher in `dir`.
    pub(crate) fn open_attached(dir: &Path) -> Result<(Self, UnixListener), Error> {
        let path = dir.join(native::ATTACHED_SOCKET);
        check_not_live(&path).map_err(|error| match error {
            Error::InUse(_) => Error::Attached(dir.into()),
            error => error,
        })?;
        _ = fs::remove_file(&path);
        let found = dir.metadata().ok().filter(|_| uzers::get_effective_uid() == 0);
        let mut sockets = Self { files: Vec::new(), _dir: None };
        let listener = sockets.listen(&path, 0o600, found.map(|dir| (dir.uid(), dir.gid())));
        Ok((sockets, listener.map_err(failure(path.display()))?))
    }

    /// Leaves the files where they are.
    pub(crate) fn disown(mut self) {
        self.files.clear();
    }

    fn listen(
        &mut self,
        path: &Path,
        mode: u32,
        owner: Option<(u32, u32)>,
    ) -> io::Result<UnixListener> {
        let address = SockAddr::unix(path)?;
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        // The file is made with its mode, since by name another could have taken its place.
        let umask = rustix::process::umask(rustix::fs::Mode::from_raw_mode((0o777 & !mode) as _));
        let bound = socket.bind(&address);
        rustix::process::umask(umask);
        bound?;
        socket.listen(BACKLOG.into())?;
        self.files.push((path.into(), path.symlink_metadata()?.ino()));
        if let Some((user, group)) = owner {
            lchown(path, Some(user), Some(group))?;
        }
        UnixListener::from_std(OwnedFd::from(socket).into())
    }

    /// A socket that someone has removed or replaced, if there is one.
    pub(crate) fn displaced(&self) -> Option<&Path> {
        self.files.iter().find(|file| !is_in_place(file)).map(|(path, _)| path.as_path())
    }

    pub(crate) fn remove(&self) {
        for (path, _) in self.files.iter().filter(|file| is_in_place(file)) {
            _ = fs::remove_file(path);
        }
    }
}

impl Drop for Sockets {
    fn drop(&mut self) {
        self.remove();
    }
}

fn is_in_place((path, inode): &(PathBuf, u64)) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.ino() == *inode)
}

fn failure(address: impl ToString) -> impl FnOnce(io::Error) -> Error {
    move |problem| match problem.kind() {
        ErrorKind::AddrInUse => Error::InUse(address.to_string()),
        _ => Error::Socket { address: address.to_string(), problem },
    }
}

/// Returns the directory, and whom to give the sockets to. Only root can give them away.
fn open_dir(endpoints: &Endpoints) -> io::Result<(File, Option<(u32, u32)>)> {
    let (path, me) = (&endpoints.dir, uzers::get_effective_uid());
    let is_new = !path.exists();
    if is_new {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        DirBuilder::new()
            .recursive(true)
            .mode(if endpoints.is_stand_alone { 0o700 } else { 0o750 })
            .create(path)?;
    }
    if endpoints.is_stand_alone && path.symlink_metadata()?.uid() != me {
        return Err(io::Error::other(
            "it belongs to another user; set XDG_RUNTIME_DIR, or give --sock-dir",
        ));
    }
    let dir = File::open(path)?;
    let found = dir.metadata()?;
    let owner = (me == 0).then(|| endpoints.owner.unwrap_or((found.uid(), found.gid())));
    if let (Some((user, group)), true) = (owner, is_new) {
        std::os::unix::fs::fchown(&dir, Some(user), Some(group))?;
    }
    if endpoints.has_other_users && found.mode() & 0o001 == 0 {
        dir.set_permissions(Permissions::from_mode(found.mode() | 0o001))?;
    }
    Ok((dir, owner))
}

fn check_not_live(path: &Path) -> Result<(), Error> {
    let Ok(file) = path.symlink_metadata() else {
        return Ok(());
    };
    let connect = || {
        if !file.file_type().is_socket() {
            return Err(io::Error::other("it is there already, and is not a socket; move it away"));
        }
        let probe = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        probe.set_nonblocking(true)?;
        probe.connect(&SockAddr::unix(path)?)
    };
    match connect() {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(()),
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(failure(path.display())(error)),
        _ => Err(Error::InUse(path.display().to_string())),
    }
}

fn listen_on_port(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv6() { TcpSocket::new_v6()? } else { TcpSocket::new_v4()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG.into())
}
