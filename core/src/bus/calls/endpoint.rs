//! The declaration that a server and its callers share.

use core::any::TypeId;
use core::fmt;
use core::marker::PhantomData;

use crate::arena::scramble;
use crate::router::Signature;
use crate::types::sizes::Count;

/// The name of something that can be called, with the types of its request `Q` and its reply `R`.
///
/// Those are any types that can go to another thread, whatever the bus's events are. A name is not a
/// tag, so no listener sees a call.
///
/// ```
/// use std::time::Duration;
/// use tagbus_std::{Block, BlockingIter, Bus, Endpoint, Limits};
///
/// const SQUARE: Endpoint<u64, u64> = Endpoint::new("math/square");
///
/// let bus: Bus = Bus::new(Limits::default());
/// let mut calls = bus.serve(SQUARE, 100)?;
/// std::thread::spawn(move || calls.blocking_iter().for_each(|(n, caller)| caller.reply(n * n)));
///
/// assert_eq!(bus.call(SQUARE, 3, Duration::from_secs(5)).block()?, 9); // or `.await`
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Endpoint<Q, R> {
    name: &'static str,
    hash: Count,
    types: PhantomData<fn(Q) -> R>,
}

/// FNV-1a, which a link's frames also have. Names come from the program, so it needs no key.
pub(crate) const fn hash_of_name(name: &str) -> u64 {
    let (mut hash, mut rest) = (0xcbf2_9ce4_8422_2325_u64, name.as_bytes());
    while let [byte, after @ ..] = rest {
        (hash, rest) = ((hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3), after);
    }
    hash
}

impl<Q, R> Endpoint<Q, R> {
    /// Declares an endpoint. One bus has at most one server for each name.
    pub const fn new(name: &'static str) -> Self {
        Self { name, hash: scramble(hash_of_name(name)), types: PhantomData }
    }

    /// Its name.
    pub const fn name(self) -> &'static str {
        self.name
    }
}

impl<Q: 'static, R: 'static> Endpoint<Q, R> {
    #[inline]
    pub(super) fn signature(self) -> Signature {
        Signature { name: self.name, hash: self.hash, types: TypeId::of::<(Q, R)>() }
    }
}

impl<Q, R> Clone for Endpoint<Q, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Q, R> Copy for Endpoint<Q, R> {}

impl<Q, R> fmt::Debug for Endpoint<Q, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Endpoint").field(&self.name).finish()
    }
}
