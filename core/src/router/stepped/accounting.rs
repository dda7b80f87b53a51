//! Accounting: what a call needs from the pools and quotas, checked before anything changes.

use super::records::account::Account;
use super::state::Stepped;
use crate::arena::{Blank, Id, MaybeId, Meter, Storage};
use crate::router::demand::Demand;
use crate::types::sizes::Count;
use crate::types::{Error, Pool, Quota, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Checks that `owner` can have all of `demand`.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn check_demand(&self, owner: MaybeId, demand: &Demand) -> Result<(), Error> {
        let refusal = self
            .check_quotas(owner, demand)
            .and_then(|()| demand.check::<S>(|pool| self.gauge(pool)));
        refusal.map_err(|error| self.busy_or(error))
    }

    /// A refusal for lack of room is not final while a teardown may give back what is missing.
    #[cfg_attr(feature = "alloc", cold)]
    pub(super) fn busy_or(&self, error: Error) -> Error {
        if self.closing.is_some() || self.filters.has_released() { Error::Busy } else { error }
    }

    /// Books a demand that has been checked. The arenas count their own slots.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn charge(&mut self, owner: MaybeId, demand: &Demand) {
        self.meters.each::<S>(demand, Meter::add);
        self.book(owner, demand, Meter::add);
    }

    #[inline]
    pub(super) fn refund(&mut self, owner: MaybeId, demand: &Demand) {
        self.meters.each::<S>(demand, |meter, amount| meter.used -= amount);
        self.book(owner, demand, |meter, amount| meter.used -= amount);
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    fn book(&mut self, owner: MaybeId, demand: &Demand, change: impl Fn(&mut Meter, Count)) {
        let mut next = self.account_of(owner);
        while let Some(id) = next.get() {
            let account = &mut self.accounts[id];
            for (meter, amount) in account.slots.iter_mut().zip(demand.under_quota()) {
                change(meter, amount as Count);
            }
            next = account.outer;
        }
    }

    #[inline]
    fn check_quotas(&self, owner: MaybeId, demand: &Demand) -> Result<(), Error> {
        let mut next = self.account_of(owner);
        while let Some(id) = next.get() {
            let account = &self.accounts[id];
            for (index, amount) in demand.under_quota().into_iter().enumerate() {
                let (pool, cap) = (Quota::POOLS[index], account.quota.0.slots[index]);
                if cap != Count::MAX && amount > (cap - account.slots[index].used) as usize {
                    let quota = (cap as usize).saturating_mul(pool.slot_size());
                    return Err(Error::OverQuota { pool, quota });
                }
            }
            next = account.outer;
        }
        Ok(())
    }

    #[cold]
    pub(super) fn full(&self, pool: Pool) -> Error {
        let capacity = self.limits().capacity(pool);
        Error::Full { pool, capacity }
    }

    pub(super) fn open_account(&mut self, quota: Quota, outer: MaybeId) -> MaybeId {
        let account = Account { quota, outer, ..Account::BLANK };
        self.meters.byte_quotas += Count::from(account.caps_bytes());
        self.accounts.insert(account).some()
    }

    pub(super) fn close_account(&mut self, id: Id) {
        self.meters.byte_quotas -= Count::from(self.accounts[id].caps_bytes());
        self.accounts.remove(id);
    }

    /// The account of the innermost scope with a quota, from `scope` outwards.
    #[inline]
    pub(super) fn account_of(&self, scope: MaybeId) -> MaybeId {
        // Most routers have no quota, and need not look at the scope.
        if !S::PARTS.quotas || self.accounts.len() == 0 {
            return MaybeId::NONE;
        }
        self.scopes.at(scope).map_or(MaybeId::NONE, |scope| scope.account)
    }
}
