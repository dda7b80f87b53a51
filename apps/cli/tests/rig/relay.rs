//! A TCP relay on loopback, which can fail as a network does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Flow {
    #[default]
    Open,
    /// Connections are closed, and so are new ones.
    Cut,
    /// Connections stay open, and what the server says is thrown away.
    Deaf,
}

pub struct Relay {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    flow: Mutex<Flow>,
    sockets: Mutex<Vec<TcpStream>>,
    bytes_to_clients: AtomicU64,
}

impl Relay {
    pub fn to(server: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = relay.state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let flow = state.flow.lock().unwrap();
                let server =
                    (*flow != Flow::Cut).then(|| TcpStream::connect(("127.0.0.1", server)));
                let Some(Ok(server)) = server else { continue };
                for (from, to, is_server) in [(&client, &server, false), (&server, &client, true)] {
                    let [kept, from, to] = [from, from, to].map(|it| it.try_clone().unwrap());
                    state.sockets.lock().unwrap().push(kept);
                    let state = state.clone();
                    std::thread::spawn(move || state.copy(from, to, is_server));
                }
            }
        });
        relay
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub fn set(&self, flow: Flow) {
        let mut current = self.state.flow.lock().unwrap();
        *current = flow;
        if flow == Flow::Cut {
            self.state
                .sockets
                .lock()
                .unwrap()
                .drain(..)
                .for_each(|it| _ = it.shutdown(Shutdown::Both));
        }
    }

    pub fn bytes_to_clients(&self) -> u64 {
        self.state.bytes_to_clients.load(SeqCst)
    }
}

impl State {
    fn copy(&self, mut from: TcpStream, mut to: TcpStream, is_server: bool) {
        _ = to.set_nodelay(true);
        let mut buffer = vec![0; 64 << 10];
        while let Ok(len @ 1..) = from.read(&mut buffer) {
            if is_server && *self.flow.lock().unwrap() == Flow::Deaf {
                continue;
            }
            self.bytes_to_clients.fetch_add(if is_server { len as u64 } else { 0 }, SeqCst);
            if to.write_all(&buffer[..len]).is_err() {
                break;
            }
        }
        _ = to.shutdown(Shutdown::Both);
    }
}
