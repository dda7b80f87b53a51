//! Lowstate: how salt-api's clients describe a command, as a map of `fun`, `tgt`, `arg` and more.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use serde::de::value::{Error as ValueError, StrDeserializer};

use super::batch::BatchSize;
use super::call::{Call, Parameters};
use super::error::Error;
use super::login::{Credentials, as_text};
use super::order::{OneOrMany, Order, Sender, Target, TargetType, with_options};
use crate::arguments::{Arguments, KEYWORDS_MARK};
use crate::data::{Data, Value};
use crate::job::JobTag;

/// Any other field is one of a runner's keyword arguments.
const NOT_KEYWORDS: [&str; 11] = [
    "arg",
    "client",
    "eauth",
    "full_return",
    "fun",
    "key",
    "kwarg",
    "password",
    "token",
    "user",
    "username",
];

/// These are the request's own, or the master's to set.
const NOT_FOR_WHEELS: [&str; 8] =
    ["client", "cmd", "eauth", "full_return", "fun", "password", "token", "username"];
const FIELDS_MAX: usize = 1000;

/// These take many times their length once they are read.
const ITEMS_MAX: [(&str, usize); 4] =
    [("fun", 1000), ("arg", 10_000), ("kwarg", 10_000), ("tgt", 500_000)];
const YAML_LEN_MAX: usize = 1 << 20;

/// One command. It is always carried out with a user's credentials, and never with a key.
pub struct Lowstate<'a>(BTreeMap<&'a str, Value<'a>>, Value<'a>);

/// Its fields may have a password.
impl fmt::Debug for Lowstate<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lowstate").field("client", &self.client()).finish_non_exhaustive()
    }
}

impl<'a> Lowstate<'a> {
    /// Reads the fields.
    ///
    /// # Errors
    /// Unless it is a map of at most 1,000 fields, whose lists are within their limits.
    pub fn read(value: Value<'a>) -> Result<Self, Error> {
        if !value.is_map() || value.entries().nth(FIELDS_MAX).is_some() {
            return Err(wrong(
                "a command",
                &format!("a map of up to {FIELDS_MAX} fields, such as client, tgt and fun"),
            ));
        }
        let low = Self(
            value.entries().filter_map(|(key, value)| Some((key.as_str()?, value))).collect(),
            value,
        );
        for (key, max) in ITEMS_MAX {
            let count = |value: Value<'_>| match value.as_str() {
                Some(text) if key == "tgt" => text.split([',', ' ']).count(),
                _ => value.items().count() + value.entries().count(),
            };
            if low.get(key).is_some_and(|value| count(value) > max) {
                return Err(wrong(key, &format!("at most {max} items long")));
            }
        }
        Ok(low)
    }

    /// Its `client`, such as `local`.
    pub fn client(&self) -> Option<&'a str> {
        self.get("client")?.as_str()
    }

    /// Whether more is wanted than the values that are returned.
    pub fn wants_full_return(&self) -> bool {
        self.get("full_return").is_some_and(|value| match value.as_str() {
            Some(word) => !["", "0", "false", "no"].contains(&&*word.to_lowercase()),
            None => value.as_bool().or(value.as_i64().map(|it| it != 0)) == Some(true),
        })
    }

    /// Reads it as a job for minions.
    ///
    /// # Errors
    /// If a field is missing, or has the wrong type.
    pub fn order(&self, credentials: Credentials, user: &str) -> Result<Order, Error> {
        let fun = match self.text("fun") {
            Ok(Some(fun)) => OneOrMany::One(fun),
            _ => OneOrMany::Many(self.texts("fun", "the name of a function, or a list of them")?),
        };
        let jid = self.text("jid")?.filter(|jid| !jid.is_empty());
        if jid.as_ref().is_some_and(|jid| !JobTag::is_jid(jid)) {
            return Err(wrong("jid", "a job id, such as 20260229133705123456"));
        }
        let (mut keywords, yes) = (self.keywords()?, Data::from_serde(&true));
        let mut arg: Vec<_> = self.arguments().map(|value| Data::from_serde(&value)).collect();
        if !keywords.is_empty() {
            keywords.insert(KEYWORDS_MARK.into(), yes);
            arg.push(Data::from_serde(&keywords));
        }
        self.text("ret")?;
        let order = Order {
            jid: jid.unwrap_or_else(crate::stamp::new_jid),
            target: self.target()?,
            fun,
            arg,
            ret: String::new(),
            timeout: self.seconds("timeout")?,
            gather_job_timeout: self.seconds("gather_job_timeout")?,
            sender: Some(Sender { name: user.into(), credentials }),
            options: BTreeMap::new(),
        };
        Ok(with_options(order, self.1))
    }

    /// Reads it as a call of a runner. Text in `arg` is read as on the command line.
    ///
    /// # Errors
    /// As for [`order`](Self::order).
    pub fn call(&self, credentials: Credentials) -> Result<Call, Error> {
        let fun = self.text("fun")?.ok_or_else(|| wrong("fun", "the name of a runner"))?;
        if self.arguments().filter_map(Value::as_str).map(str::len).sum::<usize>() > YAML_LEN_MAX {
            return Err(wrong("the text in a runner's arg", "at most 1 MiB; put it in kwarg"));
        }
        let mut all = Parameters::default();
        for given in self.arguments() {
            let parsed = given.as_str().map(|word| Data::from_serde(&Arguments::parse([word])));
            let value = parsed.as_ref().and_then(|list| list.value().ok()?.items().next());
            let value = value.unwrap_or(given);
            match value.get(KEYWORDS_MARK).and_then(Value::as_bool) {
                Some(true) => all.kwarg.extend(named(value)),
                _ => all.arg.push(Data::from_serde(&value)),
            }
        }
        all.kwarg.append(&mut self.keywords()?);
        let others = self.0.iter().filter(|(key, _)| !NOT_KEYWORDS.contains(key));
        all.kwarg.extend(others.map(|(&key, value)| (key.into(), Data::from_serde(value))));
        all.kwarg.remove(KEYWORDS_MARK);
        Ok(Call::runner(&fun, all.arg, all.kwarg).sent_by(credentials))
    }

    /// Reads it as a call of a wheel function, among whose fields the master finds the arguments.
    ///
    /// # Errors
    /// As for [`order`](Self::order).
    pub fn wheel(&self, credentials: Credentials) -> Result<Call, Error> {
        let fun = self.text("fun")?.ok_or_else(|| wrong("fun", "the name of a wheel function"))?;
        let is_argument = |key: &str| !key.starts_with("__") && !NOT_FOR_WHEELS.contains(&key);
        let mut fields = BTreeMap::from_iter(named(self.1).filter(|(key, _)| is_argument(key)));
        if self.get("arg").is_some() {
            fields.insert("arg".into(), Data::from_serde(&Vec::from_iter(self.arguments())));
        }
        Ok(Call::wheel(&fun, fields).sent_by(credentials))
    }

    /// Its `batch`, which is a tenth unless it is given.
    ///
    /// # Errors
    /// If that is no size.
    pub fn batch(&self) -> Result<BatchSize, Error> {
        let text = self.get("batch").map_or("10%".into(), |it| it.to_string());
        text.parse()
            .map_err(|_| wrong("batch", "a number of minions, or a share of them such as 10%"))
    }

    /// Its `subset`, which is 3 unless it is given.
    ///
    /// # Errors
    /// If that is no count.
    pub fn subset(&self) -> Result<usize, Error> {
        let text = self.get("sub").or(self.get("subset")).map_or("3".into(), |it| it.to_string());
        text.trim()
            .parse()
            .ok()
            .filter(|&it| it > 0)
            .ok_or_else(|| wrong("subset", "a number of minions"))
    }

    fn target(&self) -> Result<Target, Error> {
        let kind = self.text("tgt_type")?.unwrap_or_else(|| "glob".into());
        let kind = TargetType::deserialize(StrDeserializer::<ValueError>::new(&kind))
            .map_err(|error| Error::Order(format!("cannot use tgt_type: {error}")))?;
        let expected = "a target, or with the tgt_type list a list of minions";
        match (self.text("tgt"), kind) {
            (Ok(Some(ids)), TargetType::List) => Ok(Target::list(ids.split(',').map(str::trim))),
            (Ok(Some(text)), _) => Ok(Target::new(kind, &text)),
            (_, TargetType::List) => {
                Ok(Target::list(self.texts("tgt", expected)?.iter().map(String::as_str)))
            }
            (_, TargetType::Compound) => {
                Ok(Target::new(kind, &self.texts("tgt", expected)?.join(" ")))
            }
            _ => Err(wrong("tgt", expected)),
        }
    }

    /// Clients send null for what they leave out.
    fn get(&self, key: &str) -> Option<Value<'a>> {
        self.0.get(key).copied().filter(|value| !value.is_null())
    }

    fn text(&self, key: &str) -> Result<Option<String>, Error> {
        self.get(key).map(|value| as_text(value).ok_or_else(|| wrong(key, "text"))).transpose()
    }

    fn texts(&self, key: &str, expected: &str) -> Result<Vec<String>, Error> {
        let texts: Option<Vec<_>> = self.get(key).and_then(|it| it.items().map(as_text).collect());
        texts.filter(|texts| !texts.is_empty()).ok_or_else(|| wrong(key, expected))
    }

    fn seconds(&self, key: &str) -> Result<Option<Duration>, Error> {
        let read = |value: Value<'_>| {
            let text = value.to_string();
            Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
        };
        self.get(key)
            .map(|it| read(it).ok_or_else(|| wrong(key, "a number of seconds")))
            .transpose()
    }

    fn arguments(&self) -> impl Iterator<Item = Value<'a>> {
        self.get("arg").into_iter().flat_map(Value::one_or_many)
    }

    /// Salt passes over a `kwarg` that is no map, though `test=True` may be in it.
    fn keywords(&self) -> Result<BTreeMap<String, Data>, Error> {
        match self.get("kwarg") {
            Some(map) if map.is_map() => Ok(named(map).collect()),
            Some(other) if other.as_str() == Some("") => Ok(BTreeMap::new()),
            Some(other) if other.is_array() && other.items().next().is_none() => {
                Ok(BTreeMap::new())
            }
            Some(_) => Err(wrong("kwarg", "a map; in a form, write arg=name=value")),
            None => Ok(BTreeMap::new()),
        }
    }
}

fn named(map: Value<'_>) -> impl Iterator<Item = (String, Data)> {
    map.entries().map(|(key, value)| {
        (as_text(key).unwrap_or_else(|| format!("{key:?}")), Data::from_serde(&value))
    })
}

fn wrong(what: &str, expected: &str) -> Error {
    Error::Order(format!("{what} must be {expected}"))
}
