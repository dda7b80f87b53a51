//! Jobs and returns by their functions, for Prometheus.

use std::collections::HashSet;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tagbus_salt::internal::JobData;
use tagbus_service::highstate;

use super::record::{Record, Standing};

/// Any further function is counted as `other`, and so is one with an odd name.
const FUNCTIONS_MAX: usize = 200;
const NAME_LEN_MAX: usize = 100;

type By<const N: usize> = Family<[(&'static str, String); N], Counter>;

#[derive(Default)]
pub(crate) struct Counts {
    functions: HashSet<String>,
    jobs: By<2>,
    returns: By<2>,
    failed_states: By<1>,
    missing: By<1>,
}

impl Counts {
    pub(super) fn count_return(&mut self, data: &JobData<'_>, has_failed: bool) {
        let function = self.label(data.function().as_deref());
        let states = data.returned().filter(|&it| has_failed && highstate::is_states(it));
        if let Some(states) = states {
            self.failed_states
                .get_or_create(std::array::from_ref(&function))
                .inc_by(highstate::count_failed(states) as u64);
        }
        let outcome = if has_failed { "failed" } else { "succeeded" };
        self.returns.get_or_create(&[function, ("outcome", outcome.into())]).inc();
    }

    pub(super) fn count_job(&mut self, job: &Record) {
        let function = self.label(job.fun.as_deref());
        if let missing @ 1.. = job.count(Standing::Missing) {
            self.missing.get_or_create(std::array::from_ref(&function)).inc_by(missing as u64);
        }
        self.jobs.get_or_create(&[function, ("outcome", job.verdict().into())]).inc();
    }

    fn label(&mut self, function: Option<&str>) -> (&'static str, String) {
        let is_plain = |name: &&str| {
            name.len() <= NAME_LEN_MAX
                && name.chars().all(|it| it.is_ascii_alphanumeric() || "_.,".contains(it))
        };
        let name = function.filter(is_plain).filter(|&name| {
            self.functions.contains(name)
                || self.functions.len() < FUNCTIONS_MAX && self.functions.insert(name.into())
        });
        ("function", name.unwrap_or("other").into())
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register(
            "jobs",
            "Jobs that have ended, by function and outcome",
            self.jobs.clone(),
        );
        registry.register("returns", "Returns, by function and outcome", self.returns.clone());
        registry.register("failed_states", "States that have failed", self.failed_states.clone());
        registry.register(
            "missing_returns",
            "Minions that did not answer a job within job_timeout",
            self.missing.clone(),
        );
    }
}
