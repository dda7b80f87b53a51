//! Which servers to connect to, and as whom.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use async_nats::{Auth, AuthError, ConnectOptions, ServerAddr};
use nkeys::KeyPair;
use percent_encoding::percent_decode_str;

use crate::config::Config;

pub(super) struct Login {
    /// With no secrets in them.
    pub(super) servers: Vec<ServerAddr>,
    config: Config,
}

impl Login {
    pub(super) fn of(config: &Config) -> Result<Self, String> {
        let mut login = Self { servers: Vec::new(), config: config.clone() };
        let urls = config.url.iter().flat_map(|urls| urls.split(',')).map(str::trim);
        for (place, url) in urls.filter(|url| !url.is_empty()).enumerate() {
            // The URL itself may have a password in it.
            let wrong =
                format!("URL {} of NATS is not nats://HOST:PORT or tls://HOST:PORT", place + 1);
            let server = url.parse::<ServerAddr>().ok();
            let server = server.filter(|it| !it.is_websocket() && !it.host().is_empty());
            let server = login.take_secrets(server.ok_or(&wrong)?).ok_or(wrong)?;
            login.servers.push(server);
        }
        if login.servers.is_empty() {
            return Err("no NATS server is named; give --nats URL, or `url` under [nats]".into());
        }
        Ok(login)
    }

    pub(super) fn at_servers(&self, problem: impl Display) -> String {
        format!(
            "{}: {problem}",
            Vec::from_iter(self.servers.iter().map(|it| it.as_url_str())).join(", ")
        )
    }

    /// NATS's own tools take `user:password@` and `token@`, and its client for Rust does not.
    fn take_secrets(&mut self, server: ServerAddr) -> Option<ServerAddr> {
        let decode = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
        let has_secret = self.config.secrets() > 0;
        let Config { user, password, token, .. } = &mut self.config;
        match (server.username(), server.password()) {
            _ if has_secret => {}
            (Some(name), Some(secret)) => (*user, *password) = (decode(name), decode(secret)),
            (Some(secret), None) => *token = decode(secret),
            (None, _) => {}
        }
        let mut url = server.into_inner();
        // A secret with a slash in it would be read as a host and a path.
        if url.path().len() > 1 || url.query().is_some() || url.fragment().is_some() {
            return None;
        }
        url.set_username("").and(url.set_password(None)).ok()?;
        ServerAddr::from_url(url).ok()
    }

    pub(super) fn wants_tls(&self) -> bool {
        self.config.tls_ca.is_some()
            || self.config.tls_cert.is_some()
            || self.servers.iter().any(ServerAddr::tls_required)
    }

    /// The secrets are read for each connection, so that they can be rotated.
    pub(super) fn options(&self) -> Result<ConnectOptions, String> {
        let Config { tls_ca, tls_cert, tls_key, .. } = self.config.clone();
        let config = self.config.clone();
        answer(&config, b"")?;
        let mut options = ConnectOptions::with_auth_callback(move |nonce| {
            std::future::ready(answer(&config, &nonce).map_err(AuthError::new))
        });
        if let Some(ca) = tls_ca {
            check_pem("tls_ca", &ca, "CERTIFICATE")?;
            options = options.add_root_certificates(ca).require_tls(true);
        }
        if let Some((cert, key)) = tls_cert.zip(tls_key) {
            check_pem("tls_cert", &cert, "CERTIFICATE")?;
            check_pem("tls_key", &key, "PRIVATE KEY")?;
            options = options.add_client_certificate(cert, key).require_tls(true);
        }
        Ok(options)
    }
}

/// What it tells a server that has sent `nonce`.
fn answer(config: &Config, nonce: &[u8]) -> Result<Auth, String> {
    let password = config.password.clone().or(read_secret("password_file", &config.password_file)?);
    let token = config.token.clone().or(read_secret("token_file", &config.token_file)?);
    let mut auth = Auth::new();
    match (config.user.clone().zip(password), token, &config.credentials) {
        (Some((user, password)), ..) => {
            (auth.username, auth.password) = (Some(user), Some(password))
        }
        (_, Some(token), _) => auth.token = Some(token),
        (.., Some(path)) => {
            let text = read("credentials", path)?;
            let line_with =
                |start| text.lines().map(str::trim).find(|line| line.starts_with(start));
            let wrong = |error| {
                format!(
                    "{}: {error}; `credentials` is a .creds file or an NKey seed",
                    path.display()
                )
            };
            let key = KeyPair::from_seed(line_with("SU").unwrap_or_default()).map_err(wrong)?;
            auth.signature = Some(key.sign(nonce).map_err(wrong)?);
            // A JWT starts with `{"` in Base64.
            auth.jwt = line_with("eyJ").map(String::from);
            auth.nkey = auth.jwt.is_none().then(|| key.public_key());
        }
        _ => {}
    }
    Ok(auth)
}

fn check_pem(key: &str, path: &Path, kind: &str) -> Result<(), String> {
    match read(key, path)?.contains(&format!("{kind}-----")) {
        true => Ok(()),
        false => Err(format!("{key} is {}, which has no {kind} in PEM", path.display())),
    }
}

fn read(key: &str, path: &Path) -> Result<String, String> {
    tagbus_service::file::read_secret(path)
        .map_err(|problem| format!("cannot read {key} from {}: {problem}", path.display()))
}

fn read_secret(key: &str, path: &Option<PathBuf>) -> Result<Option<String>, String> {
    path.as_ref().map(|path| read(key, path)).transpose()
}
