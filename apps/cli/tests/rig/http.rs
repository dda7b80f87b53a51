//! An HTTP client that can stop, stall or leave at any point.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

#[derive(Clone)]
pub struct Client {
    pub port: u16,
    headers: Vec<(String, String)>,
}

/// A request that has been sent. Dropping it closes the connection.
pub struct Pending(pub BufReader<TcpStream>);

/// A reply whose body is read on demand.
pub struct Reply {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: BufReader<Body>,
}

pub struct Body {
    pub socket: BufReader<TcpStream>,
    /// Of the body, or of its present chunk.
    left: u64,
    has_more_chunks: bool,
}

/// One block of an event stream.
#[derive(Debug, Default)]
pub struct Block {
    pub lines: Vec<String>,
}

impl Client {
    pub fn new(port: u16) -> Self {
        Self { port, headers: Vec::new() }
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|header| header.0 != name);
        client.headers.push((name.into(), value.into()));
        client
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with("X-Auth-Token", token)
    }

    pub fn connect(&self) -> Pending {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        socket.set_nodelay(true).unwrap();
        Pending(BufReader::new(socket))
    }

    pub fn request(&self, method: &str, path: &str, body: &[u8]) -> Vec<u8> {
        let mut head = format!("{method} {path} HTTP/1.1\r\nHost: 127.0.0.1:{}\r\n", self.port);
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        [format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
    }

    pub fn start(&self, method: &str, path: &str, body: &[u8]) -> Pending {
        self.connect().send(&self.request(method, path, body))
    }

    pub fn get(&self, path: &str) -> Reply {
        self.start("GET", path, b"").reply()
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.post_as(path, "application/json", body.to_string())
    }

    pub fn post_as(&self, path: &str, content_type: &str, body: impl AsRef<[u8]>) -> Reply {
        self.with("Content-Type", content_type).start("POST", path, body.as_ref()).reply()
    }

    /// Opens an event stream, and returns once it is listening.
    #[track_caller]
    pub fn events(&self, path: &str) -> Reply {
        let mut stream = self.get(path).expect(200);
        assert_eq!(stream.block().unwrap().field("retry"), Some("400"));
        stream
    }
}

impl Pending {
    pub fn send(mut self, bytes: &[u8]) -> Self {
        self.0.get_mut().write_all(bytes).unwrap();
        self
    }

    pub fn reply(self) -> Reply {
        let mut socket = self.0;
        let mut lines =
            (&mut socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let status = lines.next().expect("a reply").split(' ').nth(1).unwrap().parse().unwrap();
        let split = |line: String| {
            line.split_once(':').map(|it| (it.0.to_lowercase(), it.1.trim().to_owned()))
        };
        let headers: Vec<_> = lines.filter_map(split).collect();
        let length =
            headers.iter().find(|it| it.0 == "content-length").map(|it| it.1.parse().unwrap());
        let has_more_chunks = headers.iter().any(|it| it.0 == "transfer-encoding");
        let body = Body { socket, left: length.unwrap_or(0), has_more_chunks };
        Reply { status, headers, body: BufReader::new(body) }
    }
}

impl Read for Body {
    fn read(&mut self, into: &mut [u8]) -> std::io::Result<usize> {
        while self.left == 0 && self.has_more_chunks {
            let mut line = String::new();
            if self.socket.read_line(&mut line)? == 0 {
                return Err(std::io::ErrorKind::UnexpectedEof.into());
            } else if let Ok(len) = u64::from_str_radix(line.trim(), 16) {
                (self.left, self.has_more_chunks) = (len, len > 0);
                if len == 0 {
                    self.socket.read_line(&mut line)?;
                }
            }
        }
        let len = (&mut self.socket).take(self.left).read(into)?;
        self.left -= len as u64;
        Ok(len)
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| &*header.1)
    }

    #[track_caller]
    pub fn expect(mut self, status: u16) -> Self {
        if self.status != status {
            let body =
                if self.header("content-length").is_some() { self.text() } else { "…".into() };
            panic!("{} in place of {status}: {body}", self.status);
        }
        self
    }

    pub fn text(&mut self) -> String {
        std::io::read_to_string(&mut self.body).unwrap()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.expect(200).text();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
    }

    #[track_caller]
    pub fn refused(self, status: u16, saying: &str) {
        let body: Value = serde_json::from_str(&self.expect(status).text()).unwrap();
        assert!(body["return"].as_str().unwrap().contains(saying), "no {saying:?} in {body}");
    }

    /// The connection, for another request.
    pub fn finish(mut self) -> Pending {
        std::io::copy(&mut self.body, &mut std::io::sink()).unwrap();
        Pending(self.body.into_inner().socket)
    }

    /// The next of a stream of JSON Lines.
    pub fn line(&mut self) -> Option<Value> {
        Some(serde_json::from_str(&(&mut self.body).lines().next()?.unwrap()).unwrap())
    }

    /// `None` is the end of the stream.
    pub fn block(&mut self) -> Option<Block> {
        let lines = (&mut self.body).lines().map(Result::unwrap);
        let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        (!lines.is_empty()).then_some(Block { lines })
    }

    /// The next block that has data.
    #[track_caller]
    pub fn event(&mut self) -> Block {
        let mut blocks = std::iter::from_fn(|| self.block());
        blocks.find(|block| block.field("data").is_some()).expect("the stream to go on")
    }
}

impl Block {
    pub fn field(&self, name: &str) -> Option<&str> {
        self.lines.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(self.field("data").unwrap()).unwrap()
    }

    pub fn tag(&self) -> String {
        self.json()["tag"].as_str().unwrap().into()
    }
}
