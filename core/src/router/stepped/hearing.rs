//! Asking the index alone whether anyone listens for a tag.

use super::state::Stepped;
use crate::arena::{Budget, Storage};
use crate::types::{Error, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// [`Self::would_hear`], if a glance at the index settles it.
    #[inline]
    pub(crate) fn would_hear_at_a_glance(&self, tag: &str) -> Option<bool> {
        let is_unsure = self.may_have_ended_listeners(self.now)
            | !self.has_delivered(u64::MAX)
            | self.shutdown_reason().is_some()
            | (tag.len() > self.limits().tag_len_max());
        if is_unsure {
            return None;
        }
        let (mut is_heard, budget) = (false, &mut Budget::new(self.limits().step_budget));
        let has_seen_all = self.index.glance(tag.as_bytes(), budget, |entry| {
            is_heard = !entry.regex.is_some();
            false
        });
        (is_heard || has_seen_all).then_some(is_heard)
    }

    /// Whether a listener has a pattern that matches `tag`. Filters are not asked.
    pub(crate) fn would_hear(&mut self, tag: &str) -> Result<bool, Error> {
        if self.shutdown_reason().is_some() || tag.len() > self.limits().tag_len_max() {
            return Ok(false);
        }
        // There is one probe, and events on their way may yet end a wait.
        self.check_delivered()?;
        let mut passed_over = Budget::new(self.limits().step_budget);
        self.index.start_probe();
        // The limits on a tag's length and on unanchored patterns bound this in place of a budget.
        let found = loop {
            let Some((owner, regex)) =
                self.index.next_match(tag.as_bytes(), &mut Budget::endless())
            else {
                break Ok(false);
            };
            if !self.filters.regex_matches(regex, tag) {
                self.index.pass_over_twins();
                continue;
            } else if self.is_listening_at(owner.listener, self.now) {
                break Ok(true);
            }
            // A log's leader stands for members that may still be listening.
            let is_leader = owner.queue.get().is_some_and(|it| self.queues.log_of(it).is_some());
            passed_over.spend(1);
            if is_leader || passed_over.is_spent() {
                break Err(Error::Busy);
            }
        };
        self.index.abandon_probe();
        found
    }
}
