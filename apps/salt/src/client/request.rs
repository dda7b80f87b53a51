//! The master's request port, where jobs are published.

use std::fs;

use serde::Serialize;
use tokio::time::timeout;
use zeromq::{ReqSocket, Socket, SocketRecv, SocketSend};

use super::order::{OneOrMany, Order, TargetType};
use super::{Error, Master};
use crate::{Arguments, Data, MasterConfig, Value};

/// The version of Salt's request protocol.
const VERSION: u8 = 3;

#[derive(Serialize)]
struct Envelope<'a> {
    enc: &'a str,
    version: u8,
    load: Load<'a>,
}

#[derive(Serialize)]
struct Load<'a> {
    cmd: &'a str,
    key: &'a str,
    user: &'a str,
    tgt: OneOrMany<String>,
    tgt_type: TargetType,
    fun: &'a OneOrMany<String>,
    arg: &'a OneOrMany<Arguments>,
    ret: &'a str,
    jid: &'a str,
}

/// Who the master expects to answer.
#[derive(Default)]
pub(super) struct Published {
    pub(super) minions: Vec<String>,
    /// Names in a list that have no accepted key.
    pub(super) keyless: Vec<String>,
}

impl Master {
    pub(super) async fn publish(&self, order: &Order) -> Result<Published, Error> {
        let config = self.config()?;
        let (tgt, tgt_type) = order.target.resolve(&config.nodegroups)?;
        credentials(config)?;
        let socket = self.connect_requests(config).await?;
        // Again, since a master that was starting meanwhile has made a new key.
        let (user, key) = credentials(config)?;
        let (fun, arg, ret, jid) = (&order.fun, &order.arg, &*config.ext_job_cache, &*order.jid);
        let load =
            Load { cmd: "publish", key: &key, user: &user, tgt, tgt_type, fun, arg, ret, jid };
        let reply = self.exchange(socket, Envelope { enc: "clear", version: VERSION, load }).await;
        let address = config.request_address;
        let reply = reply
            .map_err(|problem| Error::Started(Box::new(Error::Request { address, problem })))?;

        let refusal = |reason| Error::Refused(format!("the master refused the job: {reason}"));
        let reply = reply.value().map_err(|error| refusal(error.to_string()))?;
        let load = reply.get("load").unwrap_or(reply);
        let names = |key| {
            let names = load.get(key).into_iter().flat_map(Value::items);
            names.filter_map(Value::as_str).map(String::from).collect::<Vec<_>>()
        };
        let minions = names("minions");
        match (load.get("jid").map(Value::as_str), load.get("error")) {
            (Some(None), _) => Err(Error::NoMinions),
            (Some(_), _) if minions.is_empty() => Err(Error::NoMinions),
            (Some(_), _) => Ok(Published { minions, keyless: names("missing") }),
            (None, error) => {
                let reason = error.map_or(reply, |error| error.get("message").unwrap_or(error));
                Err(refusal(reason.as_str().map_or_else(|| format!("{reason:?}"), String::from)))
            }
        }
    }

    async fn connect_requests(&self, config: &MasterConfig) -> Result<ReqSocket, Error> {
        let (mut socket, address, patience) =
            (ReqSocket::new(), config.request_address, self.patience);
        let problem = if config.transport != "zeromq" {
            format!(
                "uses the {} transport, and only zeromq is supported; use `salt`",
                config.transport
            )
        } else if config.has_syndics {
            "has `order_masters`, and so cannot say who will answer; use `salt`".into()
        } else {
            match timeout(patience, socket.connect(&format!("tcp://{address}"))).await {
                Ok(Ok(())) => return Ok(socket),
                Ok(Err(error)) => format!("cannot be reached: {error}"),
                Err(_) => format!("took no connection in {patience:?}; is salt-master running?"),
            }
        };
        Err(Error::Request { address, problem })
    }

    async fn exchange(&self, mut socket: ReqSocket, message: Envelope<'_>) -> Result<Data, String> {
        let exchange = async {
            socket.send(Data::from_serde(&message).as_msgpack().to_vec().into()).await?;
            socket.recv().await
        };
        // A busy master may take a while over targets, and it is never asked twice.
        let patience = self.patience.saturating_mul(6);
        let reply = timeout(patience, exchange)
            .await
            .map_err(|_| format!("did not answer in {patience:?}"))?;
        let reply = reply.map_err(|error| format!("did not answer: {error}"))?;
        Ok(Data::from_msgpack(reply.into_vec().concat()))
    }
}

/// The name that Salt's own client would give, and the key that goes with it.
fn credentials(config: &MasterConfig) -> Result<(String, String), Error> {
    let name = uzers::get_effective_username().map(|name| name.to_string_lossy().into_owned());
    let name = name.unwrap_or_else(|| config.user.clone());
    let is_master = name == "root" || name == config.user;
    let file =
        config.cache_dir.join(format!(".{}_key", if is_master { &config.user } else { &name }));
    let key = fs::read_to_string(&file).map_err(|problem| Error::Key { file, problem })?;
    let sudo_user = std::env::var("SUDO_USER").ok().filter(|_| name == "root");
    Ok((sudo_user.map_or(name, |user| format!("sudo_{user}")), key))
}
