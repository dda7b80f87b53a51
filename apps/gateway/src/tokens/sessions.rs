//! The tokens that are in use. Each is a scope, with the token's quota and expiry.
//!
//! The master's tokens are only cached here: one that is idle is forgotten, and looked up again.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use tagbus_salt::internal::{Acl, Credentials, Login};
use tagbus_service::lock;
use tagbus_tokio::{Error, Gauge, Quota, ScopeId};
use tracing::warn;

use super::grant::Grant;
use crate::bus::{Bus, Scope};
use crate::config::Config;
use crate::refusal::Refusal;

pub(crate) const SESSIONS_MAX: usize = 32_768;
const LOGGED_OUT_MAX: usize = 200_000;

/// Past this many browsers on one token, the one that came first is logged out.
const COOKIES_MAX: usize = 256;
const COOKIE_LIFE: Duration = Duration::from_secs(12 * 3600);

/// Tokens are looked up by their digests, so the time that it takes tells nothing about them.
type Digest = [u8; 32];

pub(crate) struct Session {
    pub(crate) name: String,
    pub(crate) grant: Grant,
    pub(crate) origin: Origin,
    pub(crate) scope: Scope,
    pub(crate) expires: Option<SystemTime>,
    digest: Digest,
}

pub(crate) enum Origin {
    Config {
        cookies: Mutex<VecDeque<ScopeId>>,
    },
    /// It stands for one of the config's in a browser, and logs out by itself.
    Cookie,
    Master {
        credentials: Credentials,
        checked_at: Mutex<Instant>,
    },
}

pub(crate) struct Sessions {
    table: Mutex<Table>,
    bus: Bus,
    quota: Quota,
    recheck: Duration,
    follows_acl: bool,
}

#[derive(Default)]
struct Table {
    open: HashMap<Digest, Arc<Session>>,
    peak: usize,
    /// The master has no call to end a token, so these are refused here until they expire.
    logged_out: HashMap<Digest, SystemTime>,
}

impl Sessions {
    pub(crate) fn new(bus: &Bus, config: &Config) -> Result<Self, Error> {
        let patterns = 4 * config.max_waits + 256;
        let quota = Quota::UNLIMITED
            .scopes(config.max_waits)
            .patterns(patterns)
            .pattern_bytes(48 * patterns);
        let sessions = Self {
            table: Mutex::default(),
            bus: bus.clone(),
            quota,
            recheck: config.token_recheck,
            follows_acl: config.events_follow_acl,
        };
        for token in &config.tokens {
            if token.expires.is_some_and(|time| time <= SystemTime::now()) {
                warn!(name = token.name, "a token in the config has expired");
            }
            lock(&sessions.table).insert(Session {
                name: token.name.clone(),
                grant: Grant::new(&token.read, &token.publish),
                origin: Origin::Config { cookies: Mutex::default() },
                scope: bus.scope_with(token.name.clone(), quota, token.expires.map(time_until))?,
                expires: token.expires,
                digest: digest_of(&token.secret.0),
            });
        }
        Ok(sessions)
    }

    /// `Ok(None)` means that only the master can tell.
    pub(crate) fn find(&self, secret: &str) -> Result<Option<Arc<Session>>, Refusal> {
        let (digest, table) = (digest_of(secret), lock(&self.table));
        match table.open.get(&digest) {
            Some(session) if session.is_over() => Err(bad_token()),
            None if table.logged_out.contains_key(&digest) => Err(bad_token()),
            session => Ok(session.cloned()),
        }
    }

    /// Takes in a token that the master has vouched for.
    pub(crate) fn admit(&self, login: &Login, acl: Acl) -> Result<Arc<Session>, Refusal> {
        // Another request may have got here first, or logged it out.
        if let Some(session) = self.find(&login.token)? {
            return Ok(session);
        }
        let expires =
            time_of(login.expire).filter(|&it| it > SystemTime::now()).ok_or_else(bad_token)?;
        let start = time_of(login.start).ok_or_else(bad_token)?;
        self.make_room()?;
        let bus = &self.bus;
        Ok(lock(&self.table).insert(Session {
            name: login.name.clone(),
            grant: Grant::of_salt_user(acl, start, self.follows_acl),
            origin: Origin::Master {
                credentials: Credentials::Token { token: login.token.clone() },
                checked_at: Instant::now().into(),
            },
            scope: bus.scope_with(login.name.clone(), self.quota, time_until(expires))?,
            expires: Some(expires),
            digest: digest_of(&login.token),
        }))
    }

    /// Makes a token that stands for `parent`, if that is one of the config's.
    pub(crate) fn make_cookie(
        &self,
        parent: &Session,
    ) -> Result<Option<(String, Arc<Session>)>, Refusal> {
        let Origin::Config { cookies } = &parent.origin else { return Ok(None) };
        self.make_room()?;
        let (secret, expires) = (new_secret(), SystemTime::now() + COOKIE_LIFE);
        let scope = parent.scope.scope_with(parent.name.clone(), Quota::UNLIMITED, COOKIE_LIFE)?;
        let mut cookies = lock(cookies);
        cookies.push_back(scope.id());
        if cookies.len() > COOKIES_MAX {
            cookies.pop_front().map(|oldest| scope.bus().close_scope(oldest));
        }
        let session = lock(&self.table).insert(Session {
            name: parent.name.clone(),
            grant: parent.grant.clone(),
            origin: Origin::Cookie,
            scope,
            expires: Some(parent.expires.map_or(expires, |it| it.min(expires))),
            digest: digest_of(&secret),
        });
        Ok(Some((secret, session)))
    }

    fn make_room(&self) -> Result<(), Refusal> {
        if self.gauge().used >= SESSIONS_MAX {
            self.forget(Duration::ZERO);
        }
        let reason =
            || format!("the gateway has its limit of {SESSIONS_MAX} tokens in use; try later");
        (self.gauge().used < SESSIONS_MAX)
            .then_some(())
            .ok_or_else(|| Refusal::unavailable(reason()))
    }

    /// Ends a token, with all its waits and streams.
    pub(crate) fn log_out(&self, session: &Session) -> Result<(), Refusal> {
        if let (Origin::Master { .. }, Some(expires)) = (&session.origin, session.expires) {
            let logged_out = &mut lock(&self.table).logged_out;
            if logged_out.len() >= LOGGED_OUT_MAX {
                return Err(Refusal::unavailable(format!(
                    "the gateway remembers its limit of {LOGGED_OUT_MAX} tokens that have logged out, so this one stays valid; lower the master's token_expire"
                )));
            }
            logged_out.insert(session.digest, expires);
        }
        session.scope.close();
        Ok(())
    }

    /// Called each second.
    pub(crate) fn sweep(&self) {
        let now = SystemTime::now();
        lock(&self.table).logged_out.retain(|_, expires| *expires > now);
        self.forget(self.recheck);
    }

    fn forget(&self, idle_age: Duration) {
        lock(&self.table).open.retain(|_, session| {
            if session.is_over() {
                // The wall clock may have jumped past its expiry.
                session.scope.close();
                return false;
            }
            Arc::strong_count(session) > 1
                || session.unchecked_for().is_none_or(|age| age < idle_age)
        });
    }

    /// The master's tokens that are in use, and that it has not vouched for lately.
    pub(crate) fn due_for_check(&self) -> Vec<Arc<Session>> {
        let is_due = |session: &&Arc<Session>| {
            Arc::strong_count(session) > 1 && session.unchecked_for() >= Some(self.recheck)
        };
        lock(&self.table).open.values().filter(is_due).cloned().collect()
    }

    pub(crate) fn gauge(&self) -> Gauge {
        let table = lock(&self.table);
        Gauge { used: table.open.len(), peak: table.peak, capacity: SESSIONS_MAX }
    }
}

impl Table {
    fn insert(&mut self, session: Session) -> Arc<Session> {
        let session = Arc::new(session);
        self.open.insert(session.digest, session.clone());
        self.peak = self.peak.max(self.open.len());
        session
    }
}

impl Session {
    fn is_over(&self) -> bool {
        self.scope.ended().is_some() || self.expires.is_some_and(|it| it <= SystemTime::now())
    }

    fn unchecked_for(&self) -> Option<Duration> {
        let Origin::Master { checked_at, .. } = &self.origin else { return None };
        Some(lock(checked_at).elapsed())
    }
}

pub(crate) fn bad_token() -> Refusal {
    Refusal::unauthorized("the token is unknown, or has expired or logged out; log in again")
}

fn digest_of(secret: &str) -> Digest {
    digest(&SHA256, secret.as_bytes()).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

fn time_until(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::now()).unwrap_or_default()
}

fn time_of(seconds_since_1970: f64) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds_since_1970).ok()?)
}

/// Its prefix keeps it from looking like one of the master's, so the master is never asked about it.
pub(crate) fn new_secret() -> String {
    let mut bytes = [0; 24];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    format!("tb{}", hex::encode(bytes))
}
