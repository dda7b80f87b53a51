//! A JSON-RPC client with many calls in flight on one socket, and a server that answers out of order.

use std::time::Duration;

use serde_json::{Value, json};
use tagbus_tokio::{Bus, Limits, Requests};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

struct Client {
    socket: Mutex<OwnedWriteHalf>,
    pending: Requests<Value>,
}

impl Client {
    async fn call(&self, method: &str, params: Value) -> Result<Value> {
        let (id, response) = self.pending.start(Duration::from_secs(5))?;
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.socket.lock().await.write_all(format!("{request}\n").as_bytes()).await?;
        let mut reply = response.await?;
        reply.get_mut("result").map(Value::take).ok_or_else(|| reply["error"].to_string().into())
    }

    async fn read_replies(&self, socket: OwnedReadHalf) {
        let mut lines = BufReader::new(socket).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let reply: Value = serde_json::from_str(&line).unwrap_or_default();
            if let Err(stray) = self.pending.finish(reply["id"].as_u64().unwrap_or(0), reply) {
                eprintln!("{stray}");
            }
        }
        self.pending.close(); // whoever is still waiting learns of it now
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (replies, socket) = TcpStream::connect(listener.local_addr()?).await?.into_split();
    tokio::spawn(serve(listener.accept().await?.0));

    let connection = Bus::new(Limits::default()).scope("connection")?;
    let client = Client { socket: socket.into(), pending: connection.requests(100)? };
    let calls = futures::future::join_all([1, 2, 3].map(|n| client.call("double", json!([n]))));
    for outcome in tokio::join!(calls, client.read_replies(replies)).0 {
        println!("{}", outcome.map_or_else(|error| error.to_string(), |it| it.to_string()));
    }
    Ok(())
}

/// Reads three requests, answers the second and then the first, and hangs up.
async fn serve(socket: TcpStream) -> Result<()> {
    let (mut lines, mut requests) = (BufReader::new(socket).lines(), Vec::<Value>::new());
    while let Some(line) = lines.next_line().await?.filter(|_| requests.len() < 2) {
        requests.push(serde_json::from_str(&line)?);
    }
    for request in requests.iter().rev() {
        let result = request["params"][0].as_u64().map(|number| 2 * number);
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        lines.get_mut().write_all(format!("{reply}\n").as_bytes()).await?;
    }
    Ok(())
}
