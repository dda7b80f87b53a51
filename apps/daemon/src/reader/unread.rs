//! Asks Linux how many bytes a reader has yet to take from its socket.
//!
//! A full socket has room again only when tens of kilobytes have been read, so by writing alone
//! a reader that takes a few events a second could not be told from one that has stopped.

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use tokio::net::UnixStream;

// From <linux/netlink.h>, <linux/sock_diag.h> and <linux/unix_diag.h>.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const AF_UNIX: u8 = 1;
const REQUEST_LEN: u32 = 40;
/// A netlink header, and a `unix_diag_msg`.
const REPLY_HEAD_LEN: usize = 32;

/// The flag that asks for something, and the attribute that it comes in.
const PEER: (u32, u16) = (0x04, 2);
const QUEUE_LEN: (u32, u16) = (0x10, 4);

/// `None` for TCP, for a reader in another network namespace, and where the kernel does not tell.
pub(super) fn unread_bytes(socket: &UnixStream) -> Option<u32> {
    let own = rustix::fs::fstat(socket).ok()?.st_ino.try_into().ok()?;
    ask(ask(own, PEER)?, QUEUE_LEN)
}

fn ask(inode: u32, (flag, attribute): (u32, u16)) -> Option<u32> {
    let request = [
        &REQUEST_LEN.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
        &[AF_UNIX, 0, 0, 0],
        // Any state.
        &[0xff; 4],
        &inode.to_ne_bytes(),
        &flag.to_ne_bytes(),
        // No cookie.
        &[0xff; 8],
    ];
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let kernel = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        flags,
        Some(netlink::SOCK_DIAG),
    )
    .ok()?;
    rustix::net::send(&kernel, &request.concat(), SendFlags::empty()).ok()?;
    let mut reply = [0; 256];
    let (len, _) = rustix::net::recv(&kernel, &mut reply, RecvFlags::empty()).ok()?;

    let half_word =
        |bytes: &[u8], at: usize| Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let mut rest = reply
        .get(REPLY_HEAD_LEN..len)
        .filter(|_| half_word(&reply, 4) == Some(SOCK_DIAG_BY_FAMILY))?;
    while half_word(rest, 2)? != attribute {
        rest = rest.get(usize::from(half_word(rest, 0)?).max(4).next_multiple_of(4)..)?;
    }
    Some(u32::from_ne_bytes(*rest.get(4..)?.first_chunk()?))
}
