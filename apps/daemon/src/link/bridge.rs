//! Carries what is allowed between a device's private bus and the daemon's.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use serde_json::json;
use tagbus_edge_protocol as protocol;
use tagbus_salt::internal::{JobTag, check_publishable, native};
use tagbus_salt::{Data, Event, Value};
use tagbus_tokio::{Error, Event as DeviceEvent, Overflow, Pattern, Queue, RecvError};
use tracing::warn;

use super::translate::{self, Outcome};
use crate::bus::{Bus, Scope, Subscription};
use crate::config::LinkConfig;
use crate::rules::Rules;

/// Jobs that await their returns. Past this many, the oldest is forgotten.
const JOBS_MAX: usize = 256;

const QUEUE: Queue = Queue::new(256).bytes(1 << 20);

/// More than any link can carry.
const PAYLOAD_LEN_MAX: usize = 4096;

struct SentJob {
    number: u32,
    jid: String,
    fun: String,
}

pub(super) struct Bridge {
    rules: Arc<Rules>,
    is_up: Arc<AtomicBool>,
    link: LinkConfig,
    scope: Scope,
    orders: Subscription,
    seen: Subscription,
    device: tagbus_tokio::Scope,
    from_device: tagbus_tokio::Subscription,
    jobs: VecDeque<SentJob>,
    last_number: u32,
}

impl Bridge {
    pub(super) fn new(
        link: &LinkConfig,
        bus: &Bus,
        rules: Arc<Rules>,
        is_up: Arc<AtomicBool>,
        device: tagbus_tokio::Scope,
    ) -> Result<Self, Error> {
        let scope = bus.scope(format!("link {}", link.id))?;
        let see: Vec<_> = link.see.iter().map(|glob| Pattern::glob(glob)).collect();
        let inbound = Queue::new(64).overflow(Overflow::Hold);
        Ok(Self {
            orders: scope.subscribe([native::LINK_JOB_PREFIX, &link.id].concat(), QUEUE)?,
            seen: scope.subscribe(see, QUEUE)?,
            from_device: device.subscribe(Pattern::prefix(protocol::FROM_MINION), inbound)?,
            // So that a return from before a restart is not taken for a new job's.
            last_number: bus.position().epoch as u32,
            jobs: VecDeque::new(),
            rules,
            is_up,
            link: link.clone(),
            scope,
            device,
        })
    }

    pub(super) async fn run(mut self) {
        loop {
            let handled = tokio::select! {
                event = self.from_device.recv() => match event {
                    Ok(event) => Ok(self.take_from_device(&event)),
                    Err(error) => Err(error),
                },
                order = self.orders.recv() => order.map(|order| self.send_job(&order)),
                event = self.seen.recv() => event.map(|event| self.show(&event)).map(|()| None),
            };
            match handled {
                Ok(None) => {}
                Ok(Some(event)) if !self.rules.lets_in(&event, &self.link.id) => {}
                Ok(Some(event)) => {
                    if let Err(error) =
                        self.rules.inlet.publish_whole(&self.scope, event, |it| it).await
                    {
                        warn!(id = self.link.id, "an edge minion's event is lost: {error}");
                    }
                }
                Err(RecvError::Gap(gap)) => {
                    warn!(id = self.link.id, "on the way to an edge minion, {gap}")
                }
                Err(RecvError::Ended(_)) => return,
            }
        }
    }

    /// Whatever the device says, the tag on the bus has its fixed id in it.
    fn take_from_device(&mut self, event: &DeviceEvent) -> Option<Event> {
        let (tag, id) = (event.tag(), &self.link.id);
        if !self.link.publish.iter().any(|glob| Pattern::glob(glob).matches(tag))
            || check_publishable(tag).is_err()
        {
            warn!(id, tag, "an edge minion may not publish this tag");
            return None;
        } else if let Some(number) = tag.strip_prefix(protocol::RETURN) {
            let place = self.jobs.iter().position(|job| number.parse() == Ok(job.number))?;
            let job = self.jobs.remove(place)?;
            return Some(self.job_return(&job, translate::outcome(event)));
        } else if tag == protocol::ASK_TIME {
            let unix_ms = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_millis() as u64;
            self.send(DeviceEvent::encode(event.decode::<&str>().ok()?, &unix_ms).ok()?);
            return None;
        }
        let rest = tag.strip_prefix(protocol::FROM_MINION)?;
        Some(Event::new(format!("edge/{id}/{rest}"), translate::data(event, id).stamped()))
    }

    /// A job for a device that is away is not kept, as with any minion.
    fn send_job(&mut self, order: &Event) -> Option<Event> {
        let order = order.payload().value().ok().filter(|_| self.is_up.load(Relaxed))?;
        let text = |key| order.get(key).and_then(Value::as_str).filter(|text| text.len() <= 255);
        let jid = text("jid").filter(|jid| !jid.contains(['/', '\n']))?;
        self.last_number = self.last_number.wrapping_add(1);
        let fun = text("fun").unwrap_or("several functions");
        let job = SentJob { number: self.last_number, jid: jid.into(), fun: fun.into() };
        match translate::job(fun, order.get("arg")) {
            Ok(typed) => self.send(
                DeviceEvent::encode(format!("{}{}", protocol::JOB, job.number), &typed).ok()?,
            ),
            Err(outcome) => return Some(self.job_return(&job, outcome)),
        }
        if self.jobs.len() == JOBS_MAX {
            self.jobs.pop_front();
        }
        self.jobs.push_back(job);
        None
    }

    fn job_return(&self, SentJob { jid, fun, .. }: &SentJob, (value, retcode): Outcome) -> Event {
        let id = &self.link.id;
        let data = json!({"id": id, "jid": jid, "fun": fun, "return": value, "retcode": retcode, "success": retcode == 0});
        Event::new(JobTag::returns_prefix(jid) + id, Data::from_serde(&data).stamped())
    }

    /// A device gets the tag, and the text or bytes under `payload`.
    fn show(&self, event: &Event) {
        let payload = event.payload().value().ok().and_then(|data| data.get("payload")?.as_bytes());
        match payload.unwrap_or_default() {
            payload if payload.len() > PAYLOAD_LEN_MAX => {
                warn!(id = self.link.id, "a payload is too large for an edge minion")
            }
            payload => self
                .send(DeviceEvent::new([protocol::DATA, event.tag()].concat(), payload.to_vec())),
        }
    }

    fn send(&self, event: DeviceEvent) {
        if let Err(refused) = self.device.bus().publish(event) {
            warn!(id = self.link.id, "cannot send to an edge minion: {}", refused.error);
        }
    }
}
