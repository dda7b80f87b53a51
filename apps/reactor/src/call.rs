//! A rule's runner or wheel function, and the events that belong to it.

use std::collections::BTreeMap;
use std::time::Duration;

use tagbus_salt::client::{Error, Master};
use tagbus_salt::internal::{self, JobData, new_jid};
use tagbus_salt::{Data, Event, Value};

use crate::action::{Call, Client};
use crate::chain::Chain;
use crate::engine::{Engine, Outcome, Run, World, within};
use crate::text::excerpt;

/// What a function has fired is on the bus within this time of its end.
const GRACE: Duration = Duration::from_secs(5);

pub(crate) async fn run<W: World>(
    engine: &Engine<W>,
    run: &Run<'_, W>,
    master: &Master,
    call: Call,
) -> Outcome {
    let until = engine.now().saturating_add(run.rule.timeout).saturating_add(GRACE);
    let expect = |sign| engine.expected.add(sign, run.chain, until);
    let (own, fired) =
        (expect(format!("{}.{}", call.client.word(), call.function)), fired_tag(&call).map(expect));
    let (is_over_at_end, mut jid) = (call.waits || call.client == Client::Wheel, None);
    let calling = send(engine, run, master, call, |id| {
        engine.remember_job(id, run.chain);
        engine.expected.shorten(&own, Duration::ZERO);
        jid = Some(id.to_owned());
    });
    let outcome = match within(run.scope, Some(run.rule.timeout), calling).await {
        _ if run.scope.ended().is_some() => Outcome::cancelled(),
        Ok(ended) => ended.unwrap_or_else(Outcome::failed),
        Err(outcome) => outcome,
    };
    engine.expected.shorten(&own, Duration::ZERO);
    if let Some(fired) = fired.filter(|_| is_over_at_end) {
        engine.expected.shorten(&fired, engine.now() + GRACE);
    }
    Outcome { jid, ..outcome }
}

async fn send<W: World>(
    engine: &Engine<W>,
    run: &Run<'_, W>,
    master: &Master,
    Call { client, function, args, kwargs, waits }: Call,
    on_jid: impl FnOnce(&str),
) -> Result<Outcome, Error> {
    if client == Client::Runner {
        let mut running =
            internal::Call::runner(&function, args, kwargs).follow(master, run.scope).await?;
        on_jid(&running.started.jid);
        return Ok(match waits {
            true => running.returned().await.map_or_else(
                |_| Outcome::failed("events were lost, and its return may have been among them"),
                |returned| judge(returned.event.event().payload()),
            ),
            false => Outcome::default(),
        });
    }
    // Before 3008, a master announces the function twice, the second time under these.
    let inner = new_jid();
    engine.remember_job(&inner, run.chain);
    let fields = [
        ("arg", Data::from_serde(&args)),
        ("kwarg", Data::from_serde(&kwargs)),
        ("__jid__", Data::from_serde(&inner)),
        ("__user__", Data::from_serde(&internal::Call::REACTOR)),
    ];
    let fields = BTreeMap::from(fields.map(|(key, value)| (key.to_owned(), value)));
    let reply = internal::Call::wheel(&function, fields).turn(master).await?;
    let data = reply.value().ok().and_then(|reply| reply.get("data"));
    if let Some(jid) = data.and_then(|data| data.get("jid")?.as_str()) {
        on_jid(jid);
    }
    Ok(judge(&Data::from_serde(&data)))
}

/// What it has returned stays out of a good outcome, since it may be a key.
fn judge(data: &Data) -> Outcome {
    let said = data.value().ok().and_then(|data| data.get("return"));
    // Salt calls this a success.
    let was_refused =
        said.and_then(Value::as_str).is_some_and(|it| it.starts_with("\nPassed invalid arguments"));
    if !was_refused && !JobData::read(data).unwrap_or_default().has_runner_failed() {
        return Outcome::default();
    }
    let text = said.map(|it| it.to_string()).unwrap_or_default();
    let mut lines = text.trim().lines();
    let line =
        if text.starts_with("Exception occurred") { lines.next_back() } else { lines.next() };
    Outcome::failed(excerpt(line.unwrap_or("it has failed")))
}

/// The tag of the event that a function is known to fire.
fn fired_tag(call: &Call) -> Option<String> {
    match (call.client, &*call.function) {
        (Client::Runner, "event.send") => {
            Some(call.kwargs.get("tag").or(call.args.first())?.value().ok()?.as_str()?.into())
        }
        (Client::Wheel, function) => {
            let changes = ["key.accept", "key.gen_accept", "key.delete", "key.reject"];
            changes.iter().any(|it| function.starts_with(it)).then(|| "salt/key".into())
        }
        _ => None,
    }
}

/// The chain of an event that a call in flight has been waiting for.
pub(crate) fn claim<W: World>(engine: &Engine<W>, event: &Event) -> Option<Chain> {
    if engine.expected.is_empty() {
        return None;
    }
    let rest = ["salt/run/", "salt/wheel/"].iter().find_map(|it| event.tag().strip_prefix(it));
    let Some(jid) = rest.and_then(|rest| rest.strip_suffix("/new")) else {
        return engine.expected.take(event.tag(), engine.now());
    };
    engine.chain_of_job(event).or_else(|| {
        let chain = engine
            .expected
            .take(event.payload().value().ok()?.get("fun")?.as_str()?, engine.now())?;
        engine.remember_job(jid, &chain);
        Some(chain)
    })
}
