//! A client of `/all_events`.

use std::net::TcpStream;

use serde_json::Value;
use tungstenite::Message;

use super::http::Client;

pub struct WebSocket(pub tungstenite::WebSocket<TcpStream>);

impl Client {
    pub fn websocket(&self, token: &str) -> WebSocket {
        let url = format!("ws://127.0.0.1:{}/all_events/{token}", self.port);
        let mut socket = tungstenite::client(url, self.connect().0.into_inner()).unwrap().0;
        socket.send("websocket client ready".into()).unwrap();
        WebSocket(socket)
    }
}

impl WebSocket {
    /// `None` is the end.
    pub fn message(&mut self) -> Option<Value> {
        loop {
            match self.0.read().unwrap() {
                Message::Text(text) => return Some(serde_json::from_str(&text).unwrap()),
                Message::Close(_) => return None,
                _ => {}
            }
        }
    }
}
