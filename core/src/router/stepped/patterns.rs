//! Changing the patterns of a subscription while it runs.

use super::records::listener::{Interest, Role};
use super::state::Stepped;
use crate::arena::{Id, MaybeId, Storage};
use crate::index::Owner;
use crate::pattern::{AsPattern, Pattern};
use crate::router::demand::Demand;
use crate::router::key::SubscriptionKey;
use crate::types::{Ended, Error, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// For a caller that has seen every earlier event delivered.
    pub(crate) fn add_pattern_now(
        &mut self,
        key: SubscriptionKey,
        pattern: &impl AsPattern,
    ) -> Result<bool, Error> {
        let pattern = pattern.pattern();
        let (id, mut interest, queue) = self.find_subscription(key).ok_or(Ended::Closed)?;
        self.check_listening(id)?;
        if self.patterns_of(interest).any(|entry| self.is_same_pattern(entry, pattern)) {
            return Ok(false);
        }
        let mut demand = Demand::default();
        demand.add_patterns::<S>(&pattern, self.patterns_of(interest).count())?;
        demand.holding_patterns = usize::from(self.queues.backlogs[queue].holds_publishers());
        let scope = self.listeners[id].scope.some();
        self.check_demand(scope, &demand)?;

        self.leave_log_between_events(queue)?;
        self.charge(scope, &demand);
        interest.patterns = self.store_pattern(
            Owner { listener: id, queue: queue.some() },
            pattern,
            interest.patterns,
        );
        self.listeners[id].role = Role::Subscription { interest, queue };
        self.check_crowding().inspect_err(|_| _ = self.remove_pattern_now(key, &pattern))?;
        Ok(true)
    }

    /// For a caller that has seen every earlier event delivered.
    pub(crate) fn remove_pattern_now(
        &mut self,
        key: SubscriptionKey,
        pattern: &impl AsPattern,
    ) -> Result<bool, Error> {
        let (id, mut interest, queue) = self.find_subscription(key).ok_or(Ended::Closed)?;
        self.check_listening(id)?;

        if !self.patterns_of(interest).any(|entry| self.is_same_pattern(entry, pattern.pattern())) {
            return Ok(false);
        }
        self.leave_log_between_events(queue)?;
        // A pattern may have been given twice at the start. Every copy goes.
        let (mut kept, mut removed) = (MaybeId::NONE, Interest::NONE);
        while let Some(entry) = interest.patterns.get() {
            let is_same = self.is_same_pattern(entry, pattern.pattern());
            let chain = if is_same { &mut removed.patterns } else { &mut kept };
            interest.patterns = core::mem::replace(&mut self.index.entries[entry].sibling, *chain);
            *chain = entry.some();
        }
        interest.patterns = kept;
        self.listeners[id].role = Role::Subscription { interest, queue };

        self.unfile_interest(removed);
        let mut demand = self.remove_interest(removed);
        if S::PARTS.pressure && self.queues.backlogs[queue].holds_publishers() {
            demand.holding_patterns = demand.patterns;
            // It may no longer want their events.
            self.dismiss_line(queue);
        }
        self.refund(self.listeners[id].scope.some(), &demand);
        Ok(true)
    }

    /// An event that is going round a log would miss a member that left it.
    fn leave_log_between_events(&mut self, queue: Id) -> Result<(), Error> {
        if self.queues.log_of(queue).is_some() {
            self.check_delivered()?;
            self.stop_sharing(queue);
        }
        Ok(())
    }

    pub(super) fn is_same_pattern(&self, entry: Id, pattern: Pattern<'_>) -> bool {
        self.index.is_same(entry, pattern)
            && self.filters.is_for(self.index.entries[entry].regex, pattern)
    }
}
