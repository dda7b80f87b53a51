//! Takes the selected events from a live bus until there are enough, or the time is up.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use tagbus_salt::Event;
use tagbus_salt::client::{Feed, Notice};

use crate::selection::Selection;
use crate::status::Status;
use crate::{flags, live, output};

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Ending {
    /// Stop after this many events
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,

    /// Stop after this long, as in 90s or 1m30s
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    pub timeout: Option<Duration>,
}

pub trait Sink {
    fn event(&mut self, event: &Event) -> Result<()>;

    /// It has been reported on standard error already.
    fn notice(&mut self, _notice: Notice) -> Result<()> {
        Ok(())
    }

    fn flush(&mut self) -> Result<()>;
}

pub async fn follow(
    mut feed: Feed,
    selection: &mut Selection,
    ending: Ending,
    sink: &mut impl Sink,
) -> Result<Status> {
    let (mut time_is_up, mut taken) = (pin!(live::sleep(ending.timeout)), 0);
    while ending.count != Some(taken) {
        let next = match feed.try_next().transpose() {
            Some(next) => next,
            None => {
                sink.flush()?;
                tokio::select! {
                    biased;
                    () = &mut time_is_up => return Ok(timed_out(taken, ending)),
                    next = feed.next() => next,
                }
            }
        };
        match next.map(|event| (selection.select(event.clone()), event)) {
            Ok((Ok(None), _)) => {}
            Ok((Ok(Some(event)), _)) => {
                sink.event(&event)?;
                taken += 1;
            }
            Ok((Err(error), event)) => {
                output::warn(format_args!("passed over {}: {error}", event.tag()))
            }
            Err(notice) => {
                sink.flush()?;
                output::warn(&notice);
                sink.notice(notice)?;
            }
        }
    }
    sink.flush().map(|()| Status::Done)
}

/// With no count, any event at all is enough.
fn timed_out(taken: u64, ending: Ending) -> Status {
    match (ending.count, taken) {
        (None, 1..) => return Status::Done,
        (_, 0) => output::warn("timed out with no matching event"),
        (Some(count), _) => output::warn(format_args!("timed out after {taken} of {count} events")),
    }
    Status::Incomplete
}
