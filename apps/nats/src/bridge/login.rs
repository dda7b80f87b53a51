//! Which servers to connect to, and as whom.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

use crate::Config;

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

    /// Reads the files afresh.
    pub(super) fn options(&self) -> Result<ConnectOptions, String> {
        let Config { user, password, token, credentials, tls_ca, tls_cert, tls_key, .. } =
            self.config.clone();
        let password = password.or(read_secret("password_file", &self.config.password_file)?);
        let token = token.or(read_secret("token_file", &self.config.token_file)?);
        let mut options = match (user.zip(password), token, credentials) {
            (Some((user, password)), ..) => ConnectOptions::with_user_and_password(user, password),
            (_, Some(token), _) => ConnectOptions::with_token(token),
            (.., Some(path)) => with_credentials(&path)?,
            _ => ConnectOptions::new(),
        };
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

fn with_credentials(path: &Path) -> Result<ConnectOptions, String> {
    match &*read("credentials", path)? {
        seed if seed.starts_with("SU") && !seed.contains('\n') => {
            Ok(ConnectOptions::with_nkey(seed.into()))
        }
        // The client wants every line ended.
        text => ConnectOptions::with_credentials(&format!("{text}\n")).map_err(|error| {
            format!("{}: {error}; `credentials` is a .creds file or an NKey seed", path.display())
        }),
    }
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
