//! A recording's events, each with its stamp if that can be believed.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use tagbus_salt::Event;
use tagbus_salt::internal::JobData;

use super::clock::Clock;
use crate::output;
use crate::recording::{Place, Recording};

/// What a recording is played to.
pub trait Player {
    /// Time has passed, up to `stamp`. After a leap, the stamps go on from another time.
    fn advance(&mut self, elapsed: Duration, stamp: SystemTime, is_leap: bool) -> Result<()>;

    /// The inner error says what is wrong with the event.
    fn play(
        &mut self,
        event: &Event,
        data: &JobData<'_>,
        stamp: Option<SystemTime>,
    ) -> Result<Result<(), String>>;

    /// All that has been read has been played, and the next read may have to wait.
    fn pause(&mut self, _recording: &Recording) -> Result<()> {
        Ok(())
    }
}

/// Plays a whole recording. No one leap of its stamps counts for more than `leap_max`.
pub fn play(recording: &mut Recording, leap_max: Duration, player: &mut impl Player) -> Result<()> {
    let mut playback =
        Playback { recording, player, clock: Clock::new(leap_max), leap: None, has_warned: false };
    loop {
        while let Some(event) = playback.recording.next_buffered() {
            playback.take(event)?;
        }
        playback.player.pause(playback.recording)?;
        if !playback.recording.fill()? {
            return playback.release_leap(None);
        }
    }
}

struct Playback<'a, P> {
    recording: &'a mut Recording,
    player: &'a mut P,
    clock: Clock,
    /// An event whose stamp leaps is held back until the next shows whether time really did.
    leap: Option<(Event, SystemTime, Place)>,
    has_warned: bool,
}

impl<P: Player> Playback<'_, P> {
    fn take(&mut self, event: Event) -> Result<()> {
        let place = self.recording.place();
        let data = match JobData::read(event.payload()) {
            Ok(data) => data,
            Err(error) => {
                self.recording.reject(place, error);
                return Ok(());
            }
        };
        let stamp = data.stamp();
        if let (None, Some(raw)) = (stamp, data.raw_stamp())
            && !std::mem::replace(&mut self.has_warned, true)
        {
            output::warn(format_args!(
                "{place}: the _stamp {} is not a time such as 2026-02-28T13:37:05.123456; events with such a stamp take no time, and give their jobs no duration",
                tagbus_service::excerpt(&format!("{raw:?}"), 100)
            ));
        }
        self.release_leap(stamp)?;
        match stamp.filter(|&stamp| self.clock.is_leap(stamp)) {
            Some(stamp) => self.leap = Some((event, stamp, place)),
            None => self.play(&event, &data, stamp, place)?,
        }
        Ok(())
    }

    fn release_leap(&mut self, next: Option<SystemTime>) -> Result<()> {
        let Some((event, stamp, place)) = self.leap.take() else { return Ok(()) };
        let is_stray = next.is_some_and(|next| self.clock.is_stray(stamp, next));
        self.play(&event, &JobData::read(event.payload())?, (!is_stray).then_some(stamp), place)
    }

    fn play(
        &mut self,
        event: &Event,
        data: &JobData<'_>,
        stamp: Option<SystemTime>,
        place: Place,
    ) -> Result<()> {
        if let Some(stamp) = stamp {
            let is_leap = self.clock.is_leap(stamp);
            self.player.advance(self.clock.observe(stamp).unwrap_or_default(), stamp, is_leap)?;
        }
        if let Err(problem) = self.player.play(event, data, stamp)? {
            self.recording.reject(place, problem);
        }
        Ok(())
    }
}
