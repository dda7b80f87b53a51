//! Asks Linux how many bytes a reader has yet to take from its socket.
//!
//! A full socket has room again only when tens of kilobytes have been read, so by writing alone
//! a reader that takes a few events a second could not be told from one that has stopped.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::unix::{ShowFlags, StateFlags, UnixRequest, UnixResponse};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use tagbus_service::window::Window;
use tokio::net::UnixStream;

const NO_COOKIE: [u8; 8] = [0xff; 8];

/// The kernel searches all the machine's sockets for each answer, so asking for each of thousands
/// of readers would take quadratic time.
const ASKS_EACH_SECOND: usize = 32;

thread_local! {
    static ASKS: RefCell<Window> = RefCell::default();
}

/// `None` for TCP, for a reader in another network namespace, where the kernel does not tell,
/// and while too many readers are being asked about.
pub(super) fn unread_bytes(socket: &UnixStream) -> Option<u32> {
    let asks = ASKS.with_borrow_mut(|asks| asks.add(1, Duration::from_secs(1), Instant::now()));
    (asks <= ASKS_EACH_SECOND).then_some(())?;
    let own = rustix::fs::fstat(socket).ok()?.st_ino.try_into().ok()?;
    ask(ask(own, ShowFlags::PEER)?.peer()?, ShowFlags::RQLEN)?.receive_queue_size()
}

fn ask(inode: u32, show_flags: ShowFlags) -> Option<Box<UnixResponse>> {
    let request =
        UnixRequest { state_flags: StateFlags::all(), inode, show_flags, cookie: NO_COOKIE };
    let mut request = NetlinkMessage::from(SockDiagMessage::UnixRequest(request));
    request.header.flags = NLM_F_REQUEST;
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);

    let kernel = Socket::new(NETLINK_SOCK_DIAG).ok()?;
    kernel.set_non_blocking(true).and_then(|()| kernel.send(&bytes, 0)).ok()?;
    match NetlinkMessage::deserialize(&kernel.recv_from_full().ok()?.0).ok()?.payload {
        NetlinkPayload::InnerMessage(SockDiagMessage::UnixResponse(reply)) => Some(reply),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    #[tokio::test]
    async fn what_lies_in_the_peers_socket_is_counted() {
        let (mut ours, _theirs) = tokio::net::UnixStream::pair().unwrap();
        ours.write_all(&[0; 123]).await.unwrap();
        assert_eq!(super::unread_bytes(&ours), Some(123));
    }
}
