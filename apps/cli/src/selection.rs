//! Which events a command wants: patterns over the tag, conditions on the data, and whose bus.

use anyhow::{Context, Result};
use tagbus_salt::client::{Feed, Master, Start};
use tagbus_salt::{Data, Event, MatchType, TagPattern, Value};
use tagbus_std::Pattern;
use tagbus_std::simulated::{Bus, Scope, Subscription};

use crate::{flags, live};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// How the patterns are read
    #[arg(long, value_name = "TYPE", default_value = "fnmatch", ignore_case = true, value_parser = flags::match_type())]
    match_type: MatchType,

    /// Only events whose data has this value, as in fun=test.ping or data.env=prod; may be repeated
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = Condition::parse)]
    conditions: Vec<Condition>,

    #[command(flatten)]
    pub bus: live::Args,
}

#[derive(Clone)]
struct Condition {
    path: String,
    value: String,
    /// The value in JSON, as `fire` would read it.
    typed: String,
}

impl Condition {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let parts = text.split_once('=').filter(|(path, _)| !path.trim().is_empty());
        let (path, value) = parts.ok_or("expected KEY=VALUE, such as fun=test.ping")?;
        let fired = Data::from_words([("", value)]);
        let typed = fired.value().ok().and_then(|data| data.get("")).map(|it| format!("{it:?}"));
        Ok(Self { path: path.trim().into(), value: value.into(), typed: typed.unwrap_or_default() })
    }

    fn holds(&self, data: Value<'_>) -> bool {
        let is_equal = |found: Value<'_>| {
            found.as_str() == Some(&self.value) || format!("{found:?}") == self.typed
        };
        find(data, &self.path).is_some_and(|found| is_equal(found) || found.items().any(is_equal))
    }
}

/// A key may have dots of its own, as a minion's id does.
fn find<'a>(data: Value<'a>, path: &str) -> Option<Value<'a>> {
    let within = |(dot, _)| find(data.get(&path[..dot])?, &path[dot + 1..]);
    data.get(path).or_else(|| path.match_indices('.').find_map(within))
}

pub struct Selection {
    patterns: Vec<TagPattern>,
    conditions: Vec<Condition>,
    matches: Subscription<Event>,
    scope: Scope<Event>,
}

impl Selection {
    /// With no patterns, every tag matches.
    pub fn new(patterns: &[String], args: &Args) -> Result<Self> {
        let compile = |text: &String| {
            TagPattern::new(args.match_type, text)
                .with_context(|| format!("cannot use the pattern {text}"))
        };
        let patterns: Vec<_> = patterns.iter().map(compile).collect::<Result<_>>()?;
        let mut borrowed: Vec<_> = patterns.iter().map(TagPattern::as_pattern).collect();
        if borrowed.is_empty() {
            borrowed.push(Pattern::ALL);
        }
        let limits = args.bus.frames.bus_limits().unanchored_patterns(borrowed.len());
        let scope = Bus::try_new(limits)?.scope("selection")?;
        let matches = scope.subscribe(borrowed, 1).context("cannot use these patterns")?;
        Ok(Self { patterns, conditions: args.conditions.clone(), matches, scope })
    }

    /// The event, if it is wanted. It is an error if its tag matches and its data is damaged.
    pub fn select(&mut self, event: Event) -> Result<Option<Event>> {
        self.scope.bus().publish(event).map_err(|refused| refused.error)?;
        let Some(matched) = self.matches.try_recv()? else {
            return Ok(None);
        };
        let data = matched.payload().value()?;
        Ok(self.conditions.iter().all(|it| it.holds(data)).then_some(matched.event))
    }

    /// Connects to the bus. The daemon then sends only what matches.
    pub async fn feed(&self, master: &Master, start: Start) -> Result<Feed> {
        Ok(master.feed(&self.patterns, start).await?)
    }
}
