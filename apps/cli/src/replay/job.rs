//! One job of a recording, which is polled by hand when it has been woken.

use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, SystemTime};

use tagbus_salt::internal::JobData;
use tagbus_salt::{Event, JobError, Summary};
use tagbus_std::Tagged;
use tagbus_std::simulated::{Scope, Simulated};

/// What a job needs to know of an event, so that its data is read only once.
pub struct Facts {
    pub event: Event,
    pub stamp: Option<SystemTime>,
    pub has_failed: bool,
}

/// Behind a pointer, since it is moved several times on its way to the job.
#[derive(Clone)]
pub struct Decoded(pub Rc<Facts>);

impl Tagged for Decoded {
    fn tag(&self) -> &str {
        self.0.event.tag()
    }

    fn weight(&self) -> usize {
        self.0.event.weight()
    }
}

pub struct Job {
    job: tagbus_salt::internal::Job<Simulated<Decoded>>,
    waker: Waker,
}

impl Job {
    /// `waker` is woken when [`Self::read_returns`] has something to do.
    pub fn open(
        scope: &Scope<Decoded>,
        jid: &str,
        timeout: Duration,
        waker: Waker,
    ) -> Result<Self, JobError> {
        Ok(Self { job: tagbus_salt::internal::Job::open(scope, jid, timeout)?, waker })
    }

    pub fn announce(
        &mut self,
        data: &JobData<'_>,
        stamp: Option<SystemTime>,
    ) -> Result<(), JobError> {
        self.job.announce(data, stamp).map(|()| self.waker.wake_by_ref())
    }

    pub fn expect_return(&mut self, minion: &str, data: &JobData<'_>) -> Result<(), JobError> {
        if self.job.expect_return(minion, data)? {
            self.waker.wake_by_ref();
        }
        Ok(())
    }

    /// Takes the returns that have come. It is ready when the job is over.
    pub fn read_returns(&mut self) -> Poll<()> {
        let cx = &mut Context::from_waker(&self.waker);
        while ready!(self.job.poll_return(cx, |it| (it.0.stamp, it.0.has_failed))).is_some() {}
        Poll::Ready(())
    }

    pub fn into_summary(self) -> Summary {
        self.job.into_summary()
    }
}
