//! `tagbus gateway`: puts the flags over the config file, and serves HTTP until a signal.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use tagbus_gateway::{Config, Gateway, Listening, listen_address};
use tagbus_service::file::ConfigFile;

use crate::service;
use crate::status::Status;

const TOKEN_VARIABLE: &str = "TAGBUS_TOKEN";

#[derive(clap::Args)]
pub struct Args {
    /// Where the bus's sockets are [default: as Salt's config says, else a stand-alone daemon's]
    #[arg(long, value_name = "DIR", env = "TAGBUS_SOCK_DIR")]
    sock_dir: Option<PathBuf>,

    /// The directory of the master's config, for logins and jobs [default: $SALT_CONFIG_DIR or /etc/salt]
    #[arg(short = 'c', long, value_name = "DIR")]
    salt_config: Option<PathBuf>,

    /// Where it takes connections [default: 127.0.0.1:8000]
    #[arg(long, value_name = "ADDRESS", value_parser = listen_address)]
    listen: Option<SocketAddr>,

    /// A TOML file of settings and tokens; flags override it, and $TAGBUS_TOKEN adds a token with full access
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// Its private key, in PEM
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// Go without TLS on an address that others can reach, as behind a proxy
    #[arg(long)]
    allow_plaintext: bool,

    /// Check the settings, and exit
    #[arg(long)]
    check: bool,

    /// Log in JSON Lines
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Status> {
    let mut config: Config = match &args.config {
        Some(file) => (ConfigFile::read(file).and_then(|it| it.settings()))
            .with_context(|| file.display().to_string())?,
        None => Config::default(),
    };
    config.sock_dir = args.sock_dir.or(config.sock_dir);
    config.salt_config = args.salt_config.or(config.salt_config);
    config.listen = args.listen.unwrap_or(config.listen);
    config.tls_cert = args.tls_cert.or(config.tls_cert);
    config.tls_key = args.tls_key.or(config.tls_key);
    config.allow_plaintext |= args.allow_plaintext;
    let (level, gateway) = (config.log, prepare(config)?);
    if args.check {
        return service::report_good(args.json);
    }
    let gateway = listen(gateway)?;
    let renewal = gateway.renewal();
    let stop = service::stop_signal(move || match &renewal {
        Some(renew) => renew(),
        None => tagbus_service::log::note_hangup(),
    })?;
    let _flusher = tagbus_service::log::start(level, args.json);
    serve(gateway, stop)?;
    Ok(Status::Done)
}

pub fn serve(gateway: Listening, stop: impl Future<Output = ()> + Send + 'static) -> Result<()> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(runtime.spawn(gateway.run(stop)));
    runtime.shutdown_background();
    Ok(outcome??)
}

pub fn prepare(mut config: Config) -> Result<Gateway> {
    match std::env::var_os(TOKEN_VARIABLE).map(|secret| secret.to_string_lossy().into_owned()) {
        Some(secret) if secret.trim().is_empty() => {
            bail!("{TOKEN_VARIABLE} is empty; set it to a secret, or unset it")
        }
        Some(secret) => config.add_token(TOKEN_VARIABLE, &secret),
        None => {}
    }
    Ok(Gateway::new(config)?)
}

/// A token that it has made goes to standard output, since the log must never have one.
pub fn listen(gateway: Gateway) -> Result<Listening> {
    let token = gateway.made_token().map(String::from);
    let gateway = gateway.listen()?;
    if let Some(token) = token {
        let note =
            "No credentials are configured, so this token has full access until the gateway stops:";
        writeln!(std::io::stdout(), "{note}\n{TOKEN_VARIABLE}={token}")?;
    }
    Ok(gateway)
}
