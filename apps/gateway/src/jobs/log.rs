//! Follows every job on one board, and keeps the latest that have ended.
//!
//! Jobs in trouble and scheduled returns are each kept apart, so that neither a flood of successes nor
//! a busy schedule pushes out the job that someone is looking for.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, SystemTime};

use tagbus_salt::Event;
use tagbus_salt::internal::{Board, BoardLimits, Ending, JobData, JobTag, Syndics};

use super::counts::Counts;
use super::record::Record;
use super::returns::Returns;

const OPEN_MAX: usize = 1000;
/// Of each of the four kinds.
const ENDED_MAX: usize = 200;
/// Over the open jobs, and again over those that have ended.
const MINIONS_MAX: usize = 500_000;

pub(crate) struct JobLog {
    board: Board,
    /// By their numbers on the board.
    records: BTreeMap<u64, Record>,
    numbers: HashMap<String, u64>,
    /// Oldest first: scheduled successes, other successes, scheduled jobs in trouble, and others in trouble.
    ended: [VecDeque<u64>; 4],
    ended_minions: usize,
    returns: Returns,
    /// Jobs that have been pushed out.
    pub(crate) forgotten: u64,
    pub(crate) counts: Counts,
}

impl JobLog {
    pub(crate) fn new(timeout: Duration, returns_bytes: usize, syndics: Syndics) -> Self {
        let (records, numbers, ended, ended_minions, forgotten, counts) = Default::default();
        let board =
            Board::new(BoardLimits { timeout, jobs: OPEN_MAX, minions: MINIONS_MAX }, syndics);
        Self {
            board,
            records,
            numbers,
            ended,
            ended_minions,
            returns: Returns::new(returns_bytes),
            forgotten,
            counts,
        }
    }

    pub(crate) fn advance(&mut self, now: SystemTime) {
        self.board.advance(now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
        self.collect();
    }

    pub(crate) fn miss(&mut self) {
        self.board.miss();
        self.records.values_mut().for_each(|record| record.is_stale |= record.is_open);
    }

    /// Takes in any event, with the place that it is to have on the bus.
    pub(crate) fn see(&mut self, event: &Event, sequence: u64) {
        let Some(tag) = JobTag::parse(event.tag()) else { return };
        let (data, now) = (JobData::read(event.payload()).unwrap_or_default(), SystemTime::now());
        // History is judged by its own times.
        let sent = data.stamp().map_or(now, |stamp| stamp.min(now));
        self.advance(sent);
        if data.functions().eq([JobData::QUESTION]) {
            // Salt's way of asking who is still working is not a job of anyone's.
            if let Some((jid, minion)) = data.working_on().zip(tag.sender()) {
                self.board.hear_working(jid, minion);
                self.touch(jid);
            }
            return;
        }
        // The board forgets an ended job sooner than this log does, and would open another.
        let record = self.numbers.get(tag.jid()).and_then(|number| self.records.get(number));
        let is_late = record.is_some_and(|it| !it.is_open) && !data.is_scheduled();
        if let Some(minion) = tag.sender().filter(|_| is_late) {
            return self.take_return(event, (tag, minion), &data);
        }
        // A job with too many minions says so itself.

        _ = self.board.see(tag, &data, data.stamp());
        let finished = Vec::from_iter(std::iter::from_fn(|| self.board.take_finished()));
        let current = self
            .board
            .find(tag.jid())
            .map(|it| it.0)
            .or_else(|| finished.iter().rfind(|it| it.1.jid == tag.jid()).map(|it| it.0));
        if let Some(number) = current {
            let record = self
                .records
                .entry(number)
                .or_insert_with(|| Record::new(tag.jid(), sent, sequence));
            record.is_runner |=
                matches!(tag, JobTag::RunnerNew { .. } | JobTag::RunnerReturn { .. });
            (record.is_scheduled, record.is_stale) =
                (record.is_scheduled || data.is_scheduled(), true);
            self.numbers.insert(tag.jid().into(), number);
        }
        if let Some(minion) = tag.sender() {
            self.take_return(event, (tag, minion), &data);
        }
        finished.into_iter().for_each(|(number, job)| self.file(number, &job));
    }

    fn take_return(
        &mut self,
        event: &Event,
        (tag, minion): (JobTag<'_>, &str),
        data: &JobData<'_>,
    ) {
        let has_failed = if matches!(tag, JobTag::RunnerReturn { .. }) {
            data.has_runner_failed()
        } else {
            data.has_failed()
        };
        self.counts.count_return(data, has_failed);
        if let Some(&number) = self.numbers.get(tag.jid())
            && let Some(record) = self.records.get_mut(&number)
            && (record.is_open || record.take_late(minion, has_failed))
        {
            self.returns.keep(number, minion, event, has_failed);
        }
    }

    fn touch(&mut self, jid: &str) {
        if let Some(record) = self.numbers.get(jid).and_then(|number| self.records.get_mut(number))
        {
            record.is_stale |= record.is_open;
        }
    }

    fn collect(&mut self) {
        while let Some((number, job)) = self.board.take_finished() {
            self.file(number, &job);
        }
    }

    fn file(&mut self, number: u64, job: &tagbus_salt::Summary) {
        let Some(record) = self.records.get_mut(&number) else { return };
        record.is_open = false;
        record.take_over(job);
        self.counts.count_job(record);
        self.ended_minions += record.minions.len();
        let kind =
            2 * usize::from(record.verdict() != "succeeded") + usize::from(!record.is_scheduled);
        self.ended[kind].push_back(number);
        let mut oldest =
            (self.ended[kind].len() > ENDED_MAX).then(|| self.ended[kind].pop_front()).flatten();
        while let Some(number) = oldest.take().or_else(|| {
            self.ended
                .iter_mut()
                .find_map(|it| it.pop_front_if(|_| self.ended_minions > MINIONS_MAX))
        }) {
            self.forget(number);
        }
    }

    fn forget(&mut self, number: u64) {
        let Some(record) = self.records.remove(&number) else { return };
        if self.numbers.get(&record.jid) == Some(&number) {
            self.numbers.remove(&record.jid);
        }
        self.returns.forget(number);
        (self.ended_minions, self.forgotten) =
            (self.ended_minions - record.minions.len(), self.forgotten + 1);
    }

    /// Newest first.
    pub(crate) fn all(&mut self) -> impl Iterator<Item = &Record> {
        let board = &self.board;
        self.records.values_mut().rev().map(move |record| refreshed(record, board))
    }

    pub(crate) fn find(&mut self, jid: &str) -> Option<&Record> {
        Some(refreshed(self.records.get_mut(self.numbers.get(jid)?)?, &self.board))
    }

    pub(crate) fn return_of(&self, jid: &str, minion: &str) -> Option<&Event> {
        self.returns.get(*self.numbers.get(jid)?, minion)
    }
}

fn refreshed<'a>(record: &'a mut Record, board: &Board) -> &'a Record {
    if let Some((_, tracker)) = board.find(&record.jid).filter(|_| record.is_stale) {
        record.take_over(&tracker.summary(board.now(), Ending::CutShort));
    }
    record
}
