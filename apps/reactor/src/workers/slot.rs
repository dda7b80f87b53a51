//! One place in a pool: when its worker is replaced, and how soon.

use std::sync::Arc;
use std::time::Duration;

use tagbus_service::lock;
use tagbus_service::units::show_size;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::pool::{Pool, Request};
use super::process::{Fault, Process};
use super::protocol::{self, Answer};
use crate::aside::{LIGHT_LEN_MAX, aside};
use crate::config::Worker;
use crate::engine::{Ending, Outcome};

const PAUSE_MIN: Duration = Duration::from_millis(100);
const PAUSE_MAX: Duration = Duration::from_secs(10);

/// How long a sound worker has to exit by itself.
const GRACE: Duration = Duration::from_millis(500);

/// A worker may grow while it has no request, too.
const IDLE_CHECK: Duration = Duration::from_secs(1);

pub(super) struct Slot {
    spec: Arc<Worker>,
    pool: Arc<Pool>,
    retire: CancellationToken,
    /// Before the next start. It doubles with each fault, until a request is answered.
    pause: Duration,
    /// A request that the last worker never read.
    carried: Option<Request>,
}

/// How a worker's time has ended.
enum Parting {
    Replaced,
    Retired,
    /// With the request that it has failed.
    Faulty(Fault, Option<Request>),
}

impl Slot {
    pub(super) fn new(spec: Arc<Worker>, pool: Arc<Pool>, retire: CancellationToken) -> Self {
        Self { spec, pool, retire, pause: Duration::ZERO, carried: None }
    }

    pub(super) async fn run(mut self) {
        let pool = self.pool.clone();
        while !pool.removed.is_cancelled()
            && (!self.retire.is_cancelled() || self.carried.is_some())
        {
            let mut process = match Process::start(&self.spec, pool.voice.clone()) {
                Ok(process) => process,
                Err(error) => {
                    self.refuse_for_a_while(&format!("could not be started: {error}")).await;
                    continue;
                }
            };
            let keeper = process.keeper;
            lock(&pool.state).families.entry(keeper).or_default();
            let parting = pool.removed.run_until_cancelled(self.serve(&mut process)).await;
            process
                .end(if matches!(parting, Some(Parting::Faulty(..))) {
                    Duration::ZERO
                } else {
                    GRACE
                })
                .await;
            lock(&pool.state).families.remove(&keeper);
            match parting {
                Some(Parting::Replaced) => lock(&pool.state).stats.replaced += 1,
                Some(Parting::Faulty(fault, request)) => {
                    let ending = if matches!(fault, Fault::Hung(_)) {
                        Ending::Timeout
                    } else {
                        Ending::Failed
                    };
                    self.note_fault(&fault.to_string());
                    if let Some(request) = request {
                        self.fail(request, ending, &fault.to_string());
                    }
                    self.retire.run_until_cancelled(sleep(self.pause)).await;
                }
                Some(Parting::Retired) | None => {}
            }
        }
    }

    async fn serve(&mut self, process: &mut Process) -> Parting {
        let (mut served, mut memory, mut at_rest) = (0, None, None);
        loop {
            let request = match self.carried.take() {
                Some(request) => request,
                None => tokio::select! {
                    biased;
                    () = self.retire.cancelled() => return Parting::Retired,
                    request = self.pool.next_request() => request,
                    fault = process.idle_fault() => {
                        let is_fine = served > 0 && fault.is_clean_exit();
                        return match is_fine {
                            true => Parting::Replaced,
                            false => Parting::Faulty(fault, None),
                        };
                    }
                    () = sleep(IDLE_CHECK) => {
                        if self.is_spoilt_at_rest(process, served, &mut at_rest) {
                            return Parting::Replaced;
                        }
                        continue;
                    }
                },
            };
            match self.ask(process, &request).await {
                Ok(answer) => _ = request.answer.send(answer),
                // It went wrong after its last request, and so this one has had no try.
                Err(fault)
                    if served > 0
                        && !matches!(fault, Fault::Hung(_))
                        && process.is_request_unread() =>
                {
                    self.carried = Some(request);
                    return if fault.is_clean_exit() {
                        Parting::Replaced
                    } else {
                        Parting::Faulty(fault, None)
                    };
                }
                Err(fault) => return Parting::Faulty(fault, Some(request)),
            }
            (served, self.pause) = (served + 1, Duration::ZERO);
            lock(&self.pool.state).stats.requests += 1;
            if self.has_outgrown(process, served, &mut memory) {
                return Parting::Replaced;
            } else if served >= self.spec.max_requests {
                debug!(
                    pool = &*self.spec.name,
                    served, "replacing a worker that has served its max_requests"
                );
                return Parting::Replaced;
            }
        }
    }

    async fn ask(&self, process: &mut Process, request: &Request) -> Result<Answer, Fault> {
        let line = protocol::request_line(request.rule.clone(), request.event.clone());
        lock(&self.pool.state).stats.busy += 1;
        let answer = timeout(request.timeout, process.ask(line)).await;
        lock(&self.pool.state).stats.busy -= 1;
        let line = answer.map_err(|_| Fault::Hung(request.timeout))??;
        aside(line.len() <= LIGHT_LEN_MAX, move || protocol::read_answer(&line))
            .await
            .map_err(Fault::Garbled)
    }

    /// Each has an equal share of the limit. All may be growing at once, so each goes early enough
    /// that together they pass the limit by no more than one request's growth.
    fn has_outgrown(&self, process: &Process, served: usize, before: &mut Option<usize>) -> bool {
        let (memory, count) = (self.pool.measure(process.keeper), self.spec.processes);
        let growth = before.replace(memory).map_or(0, |before| memory.saturating_sub(before));
        let share = self.spec.max_memory / count;
        let headroom = growth - growth / count;
        let has_outgrown = memory + headroom > share;
        if has_outgrown {
            let [memory, share] = [memory, share].map(|bytes| show_size(bytes as u64));
            warn!(
                pool = &*self.spec.name,
                memory,
                share,
                served,
                "replacing a worker that has reached its share of max_memory"
            );
        }
        has_outgrown
    }

    /// One that is too large from its start is kept unless it is growing, since the next would be
    /// no smaller.
    fn is_spoilt_at_rest(
        &self,
        process: &Process,
        served: usize,
        before: &mut Option<usize>,
    ) -> bool {
        let memory = self.pool.measure(process.keeper);
        let earlier = before.replace(memory);
        if served == 0 && earlier.is_none() && memory > self.spec.max_memory / self.spec.processes {
            let memory = show_size(memory as u64);
            warn!(
                pool = &*self.spec.name,
                memory, "a worker is past its share of max_memory from its start"
            );
        }
        let may_help = served > 0 || earlier.is_some_and(|earlier| memory > earlier);
        may_help && self.has_outgrown(process, served, &mut None)
    }

    /// With no worker to wait for, requests fail at once.
    async fn refuse_for_a_while(&mut self, problem: &str) {
        self.note_fault(problem);
        if let Some(request) = self.carried.take() {
            self.fail(request, Ending::Failed, problem);
        }
        let refusing = async {
            loop {
                self.fail(self.pool.next_request().await, Ending::Failed, problem);
            }
        };
        self.retire.run_until_cancelled(timeout(self.pause, refusing)).await;
    }

    fn note_fault(&mut self, problem: &str) {
        self.pause = (self.pause * 2).clamp(PAUSE_MIN, PAUSE_MAX);
        lock(&self.pool.state).stats.faults += 1;
        warn!(pool = &*self.spec.name, restart_in = ?self.pause, "a worker {problem}");
    }

    fn fail(&self, request: Request, ending: Ending, problem: &str) {
        let reason = format!("a worker of the pool {:?} {problem}", self.spec.name);
        _ = request.answer.send((Outcome::new(ending, reason), Vec::new()));
    }
}
