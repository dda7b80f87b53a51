//! The one place that decides what has become of a job.
//!
//! A tracker is fed a job's events, the gaps between them, and the time. It calls a job complete only
//! if it knows all who were to answer, and a minion missing only if it would have seen the return.

use std::time::{Duration, SystemTime};

use hashbrown::HashMap;
use tagbus_core::Standing;

use super::facts::JobData;
use super::names::Names;
use super::summary::Summary;
use super::tag::JobTag;

/// The most minions that a job takes on, or lists as unexpected, without their being announced.
pub(super) const UNNAMED_MAX: usize = 200_000;

/// Past this many, a job's roster is unknown.
const MINIONS_MAX: usize = 4_000_000;

/// A minion's id is the name of its key's file, so no real one is longer.
const NAME_LEN_MAX: usize = 255;

/// `salt --async -b` sends its first batch, to a list of ids, just before it says that there are more.
const BATCH_WAIT: Duration = Duration::from_millis(500);

/// Whether a master has syndics, which say whom they expect some time after a job has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syndics {
    /// It has none.
    None,
    /// That is not known, and they have this long to show themselves.
    Maybe(Duration),
    /// It has, and this is its `syndic_wait`.
    Some(Duration),
}

impl Syndics {
    /// Salt's default for `syndic_wait`.
    pub const WAIT: Duration = Duration::from_secs(5);

    /// What is known once a syndic has been heard from.
    #[must_use]
    pub(super) fn confirmed(self) -> Self {
        if matches!(self, Self::Some(_)) { self } else { Self::Some(Self::WAIT) }
    }
}

/// Why a job is followed no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It is over, or has had all its time.
    Waited,
    /// Its follower has stopped early, and would not have seen a return.
    CutShort,
}

/// More minions have returned unannounced than a job can take on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyUnannounced;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Minion {
    Silent,
    Returned {
        has_failed: bool,
    },
    Unexpected {
        has_failed: bool,
    },
    /// It returned after all who were expected, and counts only if a syndic turns out to expect it.
    Late {
        has_failed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Roster {
    Unlisted,
    Listed,
    /// A part of it is lost, whatever else is listed.
    Damaged,
    /// The job's publisher has it from the master itself.
    Published,
    /// Only these minions are of interest, whatever is announced.
    Chosen,
}

#[derive(Clone, Copy, Debug, Default)]
struct Batch {
    has_begun: bool,
    is_over: bool,
    is_halted: bool,
    total: Option<usize>,
}

/// What is known of one job. Times are durations since any one moment.
#[derive(Debug)]
pub struct Tracker {
    jid: String,
    fun: Option<String>,
    minions: HashMap<Box<str>, Minion>,
    /// How many of them are expected, how many of those are silent, and how many nobody has listed.
    expected: usize,
    silent: usize,
    unnamed: usize,
    /// Silent minions that have said that they are working, and until when that is believed.
    working: HashMap<Box<str>, Duration>,
    roster: Roster,
    syndics: Syndics,
    batch: Option<Batch>,
    may_be_batch: bool,
    /// The last event, if word of a batch would follow that and not the announcement.
    batch_wait_from: Duration,
    is_runner: bool,
    /// When it was announced, and the stamps of that and of the last return.
    began: Option<Duration>,
    stamps: [Option<SystemTime>; 2],
    is_announced: bool,
    may_lack_start: bool,
    has_gap: bool,
}

impl Tracker {
    /// A job of which nothing has been seen.
    pub fn new(jid: &str, syndics: Syndics) -> Self {
        Self {
            jid: jid.into(),
            fun: None,
            minions: HashMap::new(),
            expected: 0,
            silent: 0,
            unnamed: 0,
            working: HashMap::new(),
            roster: Roster::Unlisted,
            syndics,
            batch: None,
            may_be_batch: false,
            batch_wait_from: Duration::ZERO,
            is_runner: false,
            began: None,
            stamps: [None; 2],
            is_announced: false,
            may_lack_start: false,
            has_gap: false,
        }
    }

    /// The job's id.
    pub fn jid(&self) -> &str {
        &self.jid
    }

    /// Expects these minions and no others, whatever is announced.
    pub fn choose<'a>(&mut self, minions: impl IntoIterator<Item = &'a str>) {
        self.enrol(minions);
        self.roster = Roster::Chosen;
    }

    /// For the job's publisher, which has the master's own list and so needs no announcement.
    pub fn publish<'a>(
        &mut self,
        minions: impl IntoIterator<Item = &'a str>,
        data: &JobData<'_>,
        (now, stamp): (Duration, SystemTime),
    ) {
        self.enrol(minions);
        self.roster = Roster::Published;
        self.announce(data, now, Some(stamp));
    }

    /// Takes in one of the job's events. If that is a minion's first return, it says how that stands.
    ///
    /// # Errors
    /// If too many minions have returned unannounced.
    pub fn see(
        &mut self,
        tag: JobTag<'_>,
        data: &JobData<'_>,
        (now, stamp): (Duration, Option<SystemTime>),
    ) -> Result<Option<Standing>, TooManyUnannounced> {
        if self.may_be_amid_batch() {
            self.batch_wait_from = now;
        }
        match tag {
            JobTag::New { .. } => {
                self.may_be_batch |= data.is_for_list() && self.roster != Roster::Published;
                // A trimmed list does no harm to one who has the master's own.
                if self.roster != Roster::Published || data.has_whole_roster() {
                    self.add_to_roster(data);
                }
                if self.roster == Roster::Unlisted {
                    self.roster = Roster::Listed;
                }
                self.announce(data, now, stamp);
            }
            JobTag::Forwarded { .. } => self.hear_syndic(data),
            // The master's own comes before the announcement, which says the same.
            JobTag::Minions { .. } if !self.is_announced || self.roster == Roster::Published => {
                self.add_unless_chosen(data);
            }
            JobTag::Minions { .. } => self.add_to_roster(data),
            JobTag::Batch { stage, .. } => self.follow_batch(stage, data, now, stamp),
            JobTag::RunnerNew { .. } => {
                self.be_runner();
                self.announce(data, now, stamp);
            }
            JobTag::RunnerReturn { .. } => {
                self.be_runner();
                return self.take_return(
                    JobTag::RUNNER_HOST,
                    data,
                    data.has_runner_failed(),
                    stamp,
                );
            }
            JobTag::Return { minion, .. } => {
                return self.take_return(minion, data, data.has_failed(), stamp);
            }
        }
        Ok(None)
    }

    /// Events are missing at this point. Before the job's first, that matters only if its start is not seen.
    pub fn miss(&mut self) {
        if !self.is_announced && self.batch.is_none() && self.silent == self.minions.len() {
            return self.miss_start();
        }
        self.has_gap = true;
        let may_hide_batch =
            self.may_be_batch && self.batch.is_none() && (self.silent == 0 || self.may_lack_start);
        if may_hide_batch || matches!(self.syndics, Syndics::Some(_)) {
            self.damage_roster();
        }
    }

    /// The events that it is fed may not reach back to the job's start.
    pub fn miss_start(&mut self) {
        self.may_lack_start = true;
    }

    /// A minion has said that it is still working, which is believed until then.
    pub fn hear_working(&mut self, minion: &str, until: Duration) -> bool {
        let is_silent = self.minions.get(minion) == Some(&Minion::Silent);
        if is_silent {
            self.working.insert(minion.into(), until);
        }
        is_silent
    }

    /// If nothing more is awaited, the time from which the job is over. An event may still undo that.
    pub fn ends_at(&self) -> Option<Duration> {
        match self.batch {
            _ if self.roster == Roster::Chosen && self.silent == 0 => Some(Duration::ZERO),
            Some(batch) => batch.is_over.then_some(Duration::ZERO),
            None if self.silent > 0 || !self.is_roster_known() => None,
            None => Some(self.began.map_or(Duration::ZERO, |began| self.waits_until(began))),
        }
    }

    /// Up to when more minions may be listed.
    fn waits_until(&self, began: Duration) -> Duration {
        let for_syndics = match self.syndics {
            Syndics::Maybe(wait) | Syndics::Some(wait) => began.saturating_add(wait),
            Syndics::None => began,
        };
        let for_batch =
            self.may_be_batch.then(|| began.max(self.batch_wait_from).saturating_add(BATCH_WAIT));
        for_syndics.max(for_batch.unwrap_or_default())
    }

    /// Whether what it has seen could be one batch of a job whose start it has missed.
    pub(super) fn may_be_amid_batch(&self) -> bool {
        self.may_be_batch && self.may_lack_start
    }

    /// Those who are expected and have not returned.
    pub fn silent(&self) -> impl Iterator<Item = &str> + Clone {
        self.named(|minion| minion == Minion::Silent)
    }

    /// How many minions are expected, and how many of those have not returned.
    pub fn counts(&self) -> (usize, usize) {
        (self.expected, self.silent)
    }

    /// How many names it keeps.
    pub(super) fn size(&self) -> usize {
        self.minions.len()
    }

    pub(super) fn is_runner(&self) -> bool {
        self.is_runner
    }

    /// What has become of the job by `now`.
    pub fn summary(&self, now: Duration, ending: Ending) -> Summary {
        let has_seen_start =
            self.batch.map_or(self.is_announced || !self.may_lack_start, |it| it.has_begun);
        // A runner that is slow cannot be told from one that has died.
        let would_have_seen =
            ending == Ending::Waited && has_seen_start && !self.has_gap && !self.is_runner;
        let is_working = |name: &&str| self.working.get(*name).is_some_and(|&until| now < until);
        let is_missing = |name: &&str| would_have_seen && !is_working(name);

        let is_over = self.ends_at().is_some_and(|end| end <= now);
        let awaits_syndics = matches!(self.syndics, Syndics::Some(wait)
            if self.roster != Roster::Chosen && self.began.is_some_and(|began| now < began.saturating_add(wait)));
        let roster_known = self.is_roster_known() && !awaits_syndics;
        let is_failure = |minion| match minion {
            Minion::Returned { has_failed } => has_failed,
            // `salt` fails for any minion that does, whether or not the master has foreseen it.
            Minion::Unexpected { has_failed } => has_failed && self.roster != Roster::Chosen,
            Minion::Silent | Minion::Late { .. } => false,
        };
        let span = self.stamps[0].zip(self.stamps[1]);
        Summary {
            jid: self.jid.clone(),
            fun: self.fun.clone(),
            announced: self.is_announced,
            roster_known,
            complete: is_over && roster_known && self.silent == 0,
            expected: Names::sorted(
                self.named(|it| matches!(it, Minion::Silent | Minion::Returned { .. })),
            ),
            returned: Names::sorted(self.named(|it| matches!(it, Minion::Returned { .. }))),
            failed: Names::sorted(self.named(is_failure)),
            missing: Names::sorted(self.silent().filter(is_missing)),
            unknown: Names::sorted(self.silent().filter(|name| !is_missing(name))),
            working: Names::sorted(self.silent().filter(is_working)),
            unexpected: Names::sorted(self.named(|it| matches!(it, Minion::Unexpected { .. }))),
            duration_s: span
                .map(|(start, end)| end.duration_since(start).unwrap_or_default().as_secs_f64()),
        }
    }

    fn named(
        &self,
        is_wanted: impl Fn(Minion) -> bool + Clone,
    ) -> impl Iterator<Item = &str> + Clone {
        self.minions.iter().filter(move |(_, minion)| is_wanted(**minion)).map(|(name, _)| &**name)
    }

    /// Salt publishes no job for nobody, unless it hopes that a syndic will have someone.
    fn is_roster_known(&self) -> bool {
        match (self.roster, self.batch) {
            (Roster::Chosen, _) => true,
            _ if self.expected == 0 => false,
            (_, Some(Batch { is_over: false, .. })) => false,
            (_, Some(Batch { total: Some(total), .. })) => total <= self.expected,
            (roster, Some(Batch { has_begun, is_halted, .. })) => {
                roster == Roster::Listed && has_begun && !is_halted && !self.has_gap
            }
            (roster, None) => matches!(roster, Roster::Listed | Roster::Published),
        }
    }

    fn announce(&mut self, data: &JobData<'_>, now: Duration, stamp: Option<SystemTime>) {
        self.is_announced = true;
        self.fun = data.function().or(self.fun.take());
        self.began.get_or_insert(now);
        self.stamps[0] = self.stamps[0].or(stamp);
    }

    fn hear_syndic(&mut self, data: &JobData<'_>) {
        self.syndics = self.syndics.confirmed();
        if self.has_gap {
            self.damage_roster();
        }
        if self.roster != Roster::Chosen {
            // A syndic's list comes from its cache, so any minion that has returned may be its.
            for minion in self.minions.values_mut() {
                if let Minion::Unexpected { has_failed } | Minion::Late { has_failed } = *minion {
                    (*minion, self.expected) = (Minion::Returned { has_failed }, self.expected + 1);
                }
            }
        }
        self.add_to_roster(data);
    }

    fn follow_batch(
        &mut self,
        stage: &str,
        data: &JobData<'_>,
        now: Duration,
        stamp: Option<SystemTime>,
    ) {
        let batch = self.batch.get_or_insert_default();
        batch.is_halted |= stage == "halted";
        batch.is_over |= batch.is_halted || stage == "complete";
        // Minions can join a batch that is under way, so an earlier total says nothing at its end.
        batch.total = data.batch_total().or(batch.total.filter(|_| stage != "complete"));
        if stage == "new" {
            batch.has_begun = true;
            self.announce(data, now, stamp);
        }
        self.add_unless_chosen(data);
    }

    fn be_runner(&mut self) {
        (self.is_runner, self.syndics) = (true, Syndics::None);
        if self.roster == Roster::Unlisted {
            self.enrol([JobTag::RUNNER_HOST]);
            self.roster = Roster::Listed;
        }
    }

    fn add_to_roster(&mut self, data: &JobData<'_>) {
        self.add_unless_chosen(data);
        if !data.has_whole_roster() {
            self.damage_roster();
        }
    }

    fn add_unless_chosen(&mut self, data: &JobData<'_>) {
        if self.roster != Roster::Chosen {
            self.enrol(data.expected());
        }
    }

    fn damage_roster(&mut self) {
        if self.roster != Roster::Chosen {
            self.roster = Roster::Damaged;
        }
    }

    fn enrol<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        for name in names {
            if self.minions.len() >= MINIONS_MAX {
                return self.damage_roster();
            }
            match self.minions.get_mut(name) {
                Some(Minion::Silent | Minion::Returned { .. }) => continue,
                Some(
                    minion @ &mut (Minion::Unexpected { has_failed } | Minion::Late { has_failed }),
                ) => {
                    *minion = Minion::Returned { has_failed };
                }
                None => {
                    self.minions.insert(name.into(), Minion::Silent);
                    self.silent += 1;
                }
            }
            self.expected += 1;
        }
    }

    fn take_return(
        &mut self,
        name: &str,
        data: &JobData<'_>,
        has_failed: bool,
        stamp: Option<SystemTime>,
    ) -> Result<Option<Standing>, TooManyUnannounced> {
        if self.fun.is_none() {
            self.fun = data.function();
        }
        let standing = match self.minions.get_mut(name) {
            Some(minion @ Minion::Silent) => {
                (*minion, self.silent) = (Minion::Returned { has_failed }, self.silent - 1);
                Some(Standing::Counted)
            }
            Some(_) => None,
            None => self.take_unlisted(name, has_failed)?,
        };
        if standing == Some(Standing::Counted) {
            self.stamps[1] = self.stamps[1].max(stamp);
        }
        if data.is_scheduled() && self.roster == Roster::Unlisted {
            self.roster = Roster::Listed;
        }
        Ok(standing)
    }

    /// Where the roster may lack a minion, whoever returns is expected.
    fn take_unlisted(
        &mut self,
        name: &str,
        has_failed: bool,
    ) -> Result<Option<Standing>, TooManyUnannounced> {
        let is_open = match self.roster {
            Roster::Chosen => false,
            Roster::Unlisted | Roster::Damaged => true,
            Roster::Listed | Roster::Published => {
                self.expected == 0 || matches!(self.syndics, Syndics::Some(_))
            }
        };
        let (minion, standing) = match is_open {
            true if self.unnamed == UNNAMED_MAX => {
                self.damage_roster();
                return Err(TooManyUnannounced);
            }
            true => (Minion::Returned { has_failed }, Some(Standing::Counted)),
            false if self.unnamed == UNNAMED_MAX || name.len() > NAME_LEN_MAX => return Ok(None),
            false if self.ends_at().is_some() => (Minion::Late { has_failed }, None),
            false => (Minion::Unexpected { has_failed }, Some(Standing::Stranger)),
        };
        self.minions.insert(name.into(), minion);
        self.unnamed += 1;
        self.expected += usize::from(is_open);
        Ok(standing)
    }
}
