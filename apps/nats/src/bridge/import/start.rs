//! Where a follower begins to read: at its place, or at a time if that means nothing in this stream.

use std::time::Duration;

use async_nats::Client;

use super::ledger::{Ledger, Loss, Place};
use super::pull::{Pull, Start};
use crate::bridge::jetstream::{Failure, Stored, Time};
use crate::bridge::stream::Stream;

/// The copies of one stream disagree by less than this on when it was made.
const CREATION_SLACK_NS: u64 = 1_000_000_000;

/// A new leader may for a moment show fewer slots than the stream has.
const LEADER_SLACK: Duration = Duration::from_secs(3);

/// Opens a consumer, and brings `ledger` up to date. `since` is when this site first started.
pub(super) async fn open(
    client: &Client,
    name: &str,
    filters: &[String],
    ledger: &mut Option<Ledger>,
    since: Time,
) -> Result<Pull, Failure> {
    let mut stream = Stream::find(client, name).await?;
    let place = ledger.as_ref().map(|ledger| ledger.place);
    let is_replaced = match place {
        Some(place) => is_replaced(client, name, &mut stream, place).await?,
        None => false,
    };
    let made = Place { time_ns: stream.created.0, ..Place::default() };

    let (pull, fresh) = match place {
        Some(place) if is_replaced => {
            let start = Start::At(Time(place.time_ns.saturating_add(1)));
            let pull = Pull::open(client, name, filters, start).await?;
            let mut fresh =
                Ledger::at(Place { slot: pull.start_slot, event_slot: 0, ..place.after(made) });
            fresh.losses.push(Loss::Replaced);
            (pull, Some(fresh))
        }
        Some(place) => (Pull::open(client, name, filters, Start::After(place.slot)).await?, None),
        None if stream.created.0 >= since.0 => {
            (Pull::open(client, name, filters, Start::After(0)).await?, Some(Ledger::at(made)))
        }
        None => {
            let pull = Pull::open(client, name, filters, Start::At(since)).await?;
            let fresh =
                join(client, name, &stream, Place { slot: pull.start_slot, ..made }, since).await?;
            (pull, Some(fresh))
        }
    };
    *ledger = fresh.or(ledger.take());
    ledger.iter_mut().for_each(|ledger| ledger.settle(stream.state.first_slot));
    Ok(pull)
}

/// Whether the stream has been made anew, or has lost its end and perhaps grown again.
async fn is_replaced(
    client: &Client,
    name: &str,
    stream: &mut Stream,
    place: Place,
) -> Result<bool, Failure> {
    let slack = if place.mark.number == 0 { CREATION_SLACK_NS } else { 0 };
    if stream.created.0 > place.time_ns.saturating_add(slack) {
        return Ok(true);
    } else if stream.state.last_slot < place.slot {
        tokio::time::sleep(LEADER_SLACK).await;
        *stream = Stream::find(client, name).await?;
    }
    Ok(stream.state.last_slot < place.slot
        || place.event_slot > 0
            && Stored::at(client, name, place.event_slot)
                .await?
                .is_some_and(|it| it.time.0 > place.time_ns))
}

/// The ledger of a site that has never read this stream, and is to read it after `place`.
async fn join(
    client: &Client,
    name: &str,
    stream: &Stream,
    place: Place,
    since: Time,
) -> Result<Ledger, Failure> {
    /// If the oldest message is this much later than the first start, earlier ones were likely due.
    const LATE_NS: u64 = 60_000_000_000;

    let before = match place.slot {
        0 => return Ok(Ledger::at(place)),
        slot => Stored::at(client, name, slot).await?,
    };
    // What its site had lost by then is none of this one's business.
    let mark = before.as_ref().and_then(Stored::head).map(|head| head.mark).unwrap_or_default();
    let time_ns = before.as_ref().map_or(place.time_ns, |it| it.time.0);
    let mut ledger = Ledger::at(Place { mark, time_ns, ..place }.after(place));
    if before.is_none() && stream.state.first_time.0 > since.0.saturating_add(LATE_NS) {
        ledger.losses.push(Loss::Expired(None));
    }
    Ok(ledger)
}
