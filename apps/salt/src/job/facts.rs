//! What an event's data says about a job.

use std::time::SystemTime;

use crate::data::{Data, DataError, Value};
use crate::stamp;

/// The fields of an event that tell of a job, and when it was sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobData<'a> {
    is_readable: bool,
    fun: Option<Value<'a>>,
    minions: Option<Value<'a>>,
    missing: Option<Value<'a>>,
    target_type: Option<Value<'a>>,
    returned: Option<Value<'a>>,
    retcode: Option<Value<'a>>,
    success: Option<Value<'a>>,
    schedule: Option<Value<'a>>,
    batch_state: Option<Value<'a>>,
    batch_total: Option<Value<'a>>,
    abandoned: [Option<Value<'a>>; 2],
    stamp: Option<Value<'a>>,
}

impl<'a> JobData<'a> {
    /// The function by which Salt asks who is still working.
    pub const QUESTION: &'static str = "saltutil.find_job";

    /// Checks any event's data and finds these fields, in one pass.
    ///
    /// # Errors
    /// As for [`Data::value`]. The default then stands for it: it lists nobody, and has failed.
    pub fn read(data: &'a Data) -> Result<Self, DataError> {
        let mut job = Self { is_readable: true, ..Self::default() };
        data.for_each_field(|key, value| {
            let field = match key {
                b"fun" => &mut job.fun,
                b"minions" => &mut job.minions,
                b"missing" => &mut job.missing,
                b"tgt_type" => &mut job.target_type,
                b"return" => &mut job.returned,
                b"retcode" => &mut job.retcode,
                b"success" => &mut job.success,
                b"schedule" => &mut job.schedule,
                b"state" => &mut job.batch_state,
                b"total_minions" | b"total" => &mut job.batch_total,
                b"abandoned_active" => &mut job.abandoned[0],
                b"abandoned_pending" => &mut job.abandoned[1],
                b"_stamp" => &mut job.stamp,
                _ => return,
            };
            field.get_or_insert(value);
        })?;
        Ok(job)
    }

    /// When the event was sent, by its `_stamp`. One without a zone is in UTC.
    pub fn stamp(&self) -> Option<SystemTime> {
        stamp::read(self.stamp?.token())
    }

    /// Its `_stamp`, whether or not that is a time.
    pub fn raw_stamp(&self) -> Option<Value<'a>> {
        self.stamp
    }

    /// The function. Several are joined by commas, as on Salt's command line.
    pub fn function(&self) -> Option<String> {
        let names: Vec<_> = self.functions().collect();
        (!names.is_empty()).then(|| names.join(","))
    }

    /// Each of its functions.
    pub fn functions(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.fun.into_iter().flat_map(one_or_many).filter_map(Value::as_str)
    }

    /// Who is expected to answer. As for `salt`, that includes targets that have no key.
    pub fn expected(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let [active, pending] = self.abandoned;
        let lists = [self.minions, self.missing, self.batch_minions(), active, pending];
        lists.into_iter().flatten().flat_map(Value::items).filter_map(Value::as_str)
    }

    /// Whether it lists its minions in full. Salt puts a text in place of a list that is too long.
    pub fn has_whole_roster(&self) -> bool {
        let is_whole =
            |list: Value<'_>| list.is_array() && list.items().all(|it| it.as_str().is_some());
        self.minions.is_some_and(is_whole)
            && self.missing.is_none_or(|it| it.is_null() || is_whole(it))
    }

    /// How many minions all the batches of a job have.
    pub(super) fn batch_total(&self) -> Option<usize> {
        let listed = self.batch_minions().filter(|it| it.is_array()).map(|it| it.items().count());
        listed.or_else(|| self.batch_total?.as_u64()?.try_into().ok())
    }

    fn batch_minions(&self) -> Option<Value<'a>> {
        self.batch_state?.get("all_minions")
    }

    /// Whether the job is sent to a list of ids, as each batch is.
    pub(super) fn is_for_list(&self) -> bool {
        self.target_type.and_then(Value::as_str) == Some("list")
    }

    /// Whether a return reports a failure, in any of its functions.
    pub fn has_failed(&self) -> bool {
        !self.is_readable
            || any(self.retcode, is_failing_code)
            || any(self.success, |success| success.as_bool().map(|success| !success))
    }

    /// The same for a runner, whose code `salt-run` also looks for in what it has returned.
    pub fn has_runner_failed(&self) -> bool {
        let places = [self.returned, self.returned.and_then(|it| it.get("data"))];
        let mut codes = places.into_iter().filter_map(|place| place?.get("retcode"));
        self.has_failed() || codes.any(|code| is_failing_code(code) == Some(true))
    }

    /// What a return has returned.
    pub fn returned(&self) -> Option<Value<'a>> {
        self.returned
    }

    /// Whether a return is of a minion's own schedule, so that nothing announced it.
    pub fn is_scheduled(&self) -> bool {
        self.schedule.is_some()
    }

    /// If it answers [the question](Self::QUESTION), the job that its minion is still working on.
    pub fn working_on(&self) -> Option<&'a str> {
        self.fun?.as_str().filter(|&fun| fun == Self::QUESTION)?;
        self.returned?.get("jid")?.as_str()
    }
}

fn is_failing_code(code: Value<'_>) -> Option<bool> {
    code.as_i64().map(|code| code != 0)
}

/// A job of several functions has a list or a map where another has one value.
fn one_or_many(value: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    std::iter::once(value).chain(value.items()).chain(value.entries().map(|(_, value)| value))
}

/// Whether `test` holds for a field, or for any value in it. `None` is a value of another type.
fn any(field: Option<Value<'_>>, test: impl Fn(Value<'_>) -> Option<bool>) -> bool {
    field.is_some_and(|field| {
        test(field).unwrap_or_else(|| one_or_many(field).any(|value| test(value) == Some(true)))
    })
}
