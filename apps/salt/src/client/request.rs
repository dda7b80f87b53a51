//! The master's request port, where jobs are published.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use serde::Serialize;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use zeromq::{ReqSocket, Socket, SocketRecv, SocketSend};

use super::error::Error;
use super::login::Credentials;
use super::master::Master;
use super::order::{OneOrMany, Order, TargetType};
use crate::config::MasterConfig;
use crate::data::{Data, Value};

/// The version of Salt's request protocol.
const VERSION: u8 = 3;

/// A connection that takes longer than this may be one that is being refused, and tried again.
const CONNECT_TIME: Duration = Duration::from_millis(25);

#[derive(Serialize)]
struct Envelope<'a, L> {
    enc: &'a str,
    version: u8,
    load: &'a L,
}

#[derive(Serialize)]
struct Load<'a> {
    cmd: &'a str,
    user: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kwargs: Option<Options<'a>>,
    tgt: OneOrMany<String>,
    tgt_type: TargetType,
    fun: &'a OneOrMany<String>,
    arg: &'a [Data],
    ret: String,
    jid: &'a str,
    /// The timeout in seconds, without which a syndic does not pass a job on.
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<u32>,
}

#[derive(Serialize)]
struct Options<'a> {
    #[serde(flatten)]
    credentials: Option<&'a Credentials>,
    #[serde(flatten)]
    others: &'a BTreeMap<&'static str, Data>,
}

/// Who the master expects to answer a job.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Published {
    /// Those who match the target.
    pub minions: Vec<String>,
    /// Names in a list that have no accepted key.
    pub keyless: Vec<String>,
}

/// Publishes a job to Salt's minions, and does not wait for them.
///
/// # Errors
/// If nobody matches, or the master cannot be reached or refuses.
pub async fn publish(master: &Master, order: &Order) -> Result<Published, Error> {
    let config = master.config()?;
    let (tgt, tgt_type) = order.target.resolve(&config.nodegroups)?;
    let identity = || match &order.sender {
        Some(sender) => Ok((sender.name.clone(), None)),
        None => own_key(config).map(|(user, key)| (user, Some(key))),
    };
    identity()?;
    let socket = master.connect_requests().await?;
    // Again, since a master that was starting meanwhile has made a new key.
    let (user, key) = identity()?;
    let returners = [&*order.ret, &*config.ext_job_cache];
    let (credentials, others) = (order.sender.as_ref().map(|it| &it.credentials), &order.options);
    let load = Load {
        cmd: "publish",
        user: &user,
        key: key.as_deref(),
        kwargs: (credentials.is_some() || !others.is_empty())
            .then_some(Options { credentials, others }),
        tgt,
        tgt_type,
        fun: &order.fun,
        arg: &order.arg,
        ret: Vec::from_iter(returners.into_iter().filter(|it| !it.is_empty())).join(","),
        jid: &order.jid,
        to: config.has_syndics().then(|| config.timeout.as_secs().try_into().unwrap_or(u32::MAX)),
    };
    let reply = master.exchange(socket, &load).await;
    let reply = reply.map_err(|error| Error::Started(Box::new(error)))?;

    let load = reply.value().ok().and_then(|reply| reply.get("load"));
    let field = |key| load.and_then(|load| load.get(key));
    let names = |key| {
        let names = field(key).into_iter().flat_map(Value::items);
        names.filter_map(Value::as_str).map(String::from).collect::<Vec<_>>()
    };
    let minions = names("minions");
    match field("jid").map(Value::as_str) {
        Some(None) => Err(Error::NoMinions),
        Some(_) if minions.is_empty() && !config.has_syndics() => Err(Error::NoMinions),
        Some(_) => Ok(Published { minions, keyless: names("missing") }),
        None => Err(Error::from_reply(&reply)),
    }
}

impl Master {
    /// Checks that the master answers on its request port.
    ///
    /// # Errors
    /// If it does not.
    pub async fn probe(&self) -> Result<(), Error> {
        let MasterConfig { request_address: address, ref transport, .. } = *self.config()?;
        let greeting = async {
            let stream = TcpStream::connect(address).await?;
            // The system takes connections for a master that is stopped, too.
            if transport == "zeromq" { stream.readable().await } else { Ok(()) }
        };
        let problem = match timeout(self.patience, greeting).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => format!("cannot be reached: {error}; is salt-master running?"),
            Err(_) => return Err(self.took_no_connection(address)),
        };
        Err(Error::Request { address, problem })
    }

    pub(super) async fn connect_requests(&self) -> Result<ReqSocket, Error> {
        let (mut socket, config) = (ReqSocket::new(), self.config()?);
        let (address, transport) = (config.request_address, &config.transport);
        let failure = |problem| Error::Request { address, problem };
        if transport != "zeromq" {
            return Err(failure(format!(
                "uses the {transport} transport, and only zeromq is supported; use `salt`"
            )));
        }
        let refused = async {
            sleep(CONNECT_TIME).await;
            self.probe().await
        };
        let endpoint = format!("tcp://{address}");
        tokio::select! {
            biased;
            connected = timeout(self.patience, socket.connect(&endpoint)) => match connected {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return Err(failure(format!("cannot be reached: {error}"))),
                Err(_) => return Err(self.took_no_connection(address)),
            },
            Err(error) = refused, if !self.waits_for_start => return Err(error),
        }
        Ok(socket)
    }

    fn took_no_connection(&self, address: SocketAddr) -> Error {
        let problem = format!("took no connection in {:?}; is salt-master running?", self.patience);
        Error::Request { address, problem }
    }

    pub(super) async fn exchange(
        &self,
        mut socket: ReqSocket,
        load: &impl Serialize,
    ) -> Result<Data, Error> {
        let address = self.config()?.request_address;
        let message = rmp_serde::to_vec_named(&Envelope { enc: "clear", version: VERSION, load });
        let message = message
            .map_err(|error| Error::Refused(format!("cannot send the arguments: {error}")))?;
        let exchange = async {
            socket.send(message.into()).await?;
            socket.recv().await
        };
        // A busy master may take a while over targets, and it is never asked twice.
        let patience = self.patience.saturating_mul(6);
        let problem = match timeout(patience, exchange).await {
            Ok(Ok(reply)) => return Ok(Data::from_msgpack(reply.into_vec().concat())),
            Ok(Err(error)) => format!("did not answer: {error}"),
            Err(_) => format!("did not answer in {patience:?}"),
        };
        Err(Error::Request { address, problem })
    }
}

/// The name that Salt's own client would give, and the key that goes with it.
pub(super) fn own_key(config: &MasterConfig) -> Result<(String, String), Error> {
    let name = uzers::get_effective_username().map(|name| name.to_string_lossy().into_owned());
    let name = name.unwrap_or_else(|| config.user.clone());
    let is_master = name == "root" || name == config.user;
    let file =
        config.cache_dir.join(format!(".{}_key", if is_master { &config.user } else { &name }));
    let key = fs::read_to_string(&file).map_err(|problem| Error::Key { file, problem })?;
    let sudo_user = std::env::var("SUDO_USER").ok().filter(|_| name == "root");
    Ok((sudo_user.map_or(name, |user| format!("sudo_{user}")), key))
}
