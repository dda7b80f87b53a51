//! The loop breaker: reactions carry their cause, and a chain of them has a budget.

use core::fmt;

use crate::types::{Cause, Caused, Delivery, Position, head_of};

/// The first bytes of a root's tag, kept for the error message.
type RootTag = heapless::String<47, u8>;

/// Refuses reactions once a chain of them is too deep, or has had too many in all.
///
/// One refusal stops the whole chain, its shallower branches too.
///
/// Depth travels with the events, so it counts across breakers. Totals are counted here, for the
/// `ROOTS` chains that reacted last; reactions to many separate events never add up.
///
/// ```
/// # #[cfg(feature = "alloc")] {
/// # use tagbus_core::{Bus, Delivery, Event, Host, LoopBreaker};
/// fn answer<H: Host<Event = Event<()>>>(
///     bus: &Bus<H>,
///     breaker: &mut LoopBreaker,
///     ping: &Delivery<Event<()>>,
/// ) -> Result<(), Box<dyn std::error::Error>> {
///     bus.publish(breaker.react(ping, Event::new("ping/again", ()))?)?;
///     Ok(())
/// }
/// # }
/// ```
pub struct LoopBreaker<const ROOTS: usize = 128> {
    depth_max: u32,
    total_max: u32,
    chains: heapless::Vec<Chain, ROOTS>,
    /// Counts calls, to tell which chain is stalest.
    clock: u64,
}

struct Chain {
    root: Position,
    root_tag: RootTag,
    reactions: u32,
    stopped_by: Option<LoopLimit>,
    last_used: u64,
}

impl Default for LoopBreaker {
    /// Allows chains that are 32 deep and have 10,000 reactions.
    fn default() -> Self {
        Self::new(32, 10_000)
    }
}

impl<const ROOTS: usize> LoopBreaker<ROOTS> {
    /// Allows chains that are `depth` reactions deep, and have `total` reactions in all.
    pub const fn new(depth: u32, total: u32) -> Self {
        const { assert!(ROOTS > 0, "a loop breaker needs room for a chain") };
        Self { depth_max: depth, total_max: total, chains: heapless::Vec::new(), clock: 0 }
    }

    /// Marks `reaction` as caused by `trigger`, and returns it to be published.
    ///
    /// # Errors
    /// Hands it back if the chain is past its budget.
    pub fn react<T: Caused, E: Caused>(
        &mut self,
        trigger: &Delivery<T>,
        mut reaction: E,
    ) -> Result<E, Runaway<E>> {
        let cause = trigger.cause().unwrap_or(Cause { root: trigger.position, depth: 0 });
        match self.allow(cause, trigger.tag()) {
            Ok(cause) => {
                reaction.set_cause(cause);
                Ok(reaction)
            }
            Err(Runaway { root, limit, is_first, root_tag, .. }) => {
                Err(Runaway { event: reaction, root, limit, is_first, root_tag })
            }
        }
    }

    /// Like [`react`](Self::react), for a reaction that is no event, such as a request to
    /// another process. It takes the trigger's cause and tag, and returns the cause of all that
    /// comes of the reaction.
    ///
    /// # Errors
    /// If the chain is past its budget.
    pub fn allow(&mut self, cause: Cause, tag: &str) -> Result<Cause, Runaway<()>> {
        let (Cause { root, depth }, depth_max, total_max) = (cause, self.depth_max, self.total_max);
        let chain = self.chain(root);
        if depth == 0 {
            chain.root_tag = head_of(tag, chain.root_tag.capacity()).try_into().unwrap_or_default();
        }
        let limit = match chain.stopped_by {
            Some(limit) => limit,
            None if depth >= depth_max => LoopLimit::Depth(depth_max),
            None if chain.reactions >= total_max => LoopLimit::Total(total_max),
            None => {
                chain.reactions += 1;
                return Ok(Cause { root, depth: depth + 1 });
            }
        };
        let is_first = chain.stopped_by.replace(limit).is_none();
        Err(Runaway { event: (), root, limit, is_first, root_tag: chain.root_tag.clone() })
    }

    fn chain(&mut self, root: Position) -> &mut Chain {
        let index = self.chains.iter().position(|chain| chain.root == root).unwrap_or_else(|| {
            if self.chains.is_full() {
                let stalest = (0..ROOTS).min_by_key(|&index| self.chains[index].last_used);
                self.chains.swap_remove(stalest.unwrap_or(0));
            }
            _ = self.chains.push(Chain {
                root,
                root_tag: RootTag::new(),
                reactions: 0,
                stopped_by: None,
                last_used: 0,
            });
            self.chains.len() - 1
        });
        self.clock += 1;
        self.chains[index].last_used = self.clock;
        &mut self.chains[index]
    }
}

impl<const ROOTS: usize> fmt::Debug for LoopBreaker<ROOTS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoopBreaker")
            .field("depth", &self.depth_max)
            .field("total", &self.total_max)
            .finish_non_exhaustive()
    }
}

/// The budget that a chain of reactions ran into, with its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum LoopLimit {
    /// Reactions to reactions.
    Depth(u32),
    /// Reactions of any depth with one root.
    Total(u32),
}

/// A reaction that a [`LoopBreaker`] refused.
pub struct Runaway<E> {
    /// The reaction, untouched.
    pub event: E,
    /// The event that began the chain.
    pub root: Position,
    /// The budget that is used up.
    pub limit: LoopLimit,
    /// Whether this is the refusal that stopped the chain, and so the one to report.
    pub is_first: bool,
    root_tag: RootTag,
}

impl<E> Runaway<E> {
    /// Up to 47 bytes of the root's tag, if this breaker saw the root and still remembers it.
    pub fn root_tag(&self) -> Option<&str> {
        Some(self.root_tag.as_str()).filter(|tag| !tag.is_empty())
    }
}

impl<E> fmt::Debug for Runaway<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runaway")
            .field("root", &self.root)
            .field("root_tag", &self.root_tag())
            .field("limit", &self.limit)
            .finish_non_exhaustive()
    }
}

impl<E> fmt::Display for Runaway<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the chain of reactions to event {}", self.root)?;
        if let Some(tag) = self.root_tag() {
            write!(f, " ({tag:?})")?;
        }
        match self.limit {
            LoopLimit::Depth(depth) => write!(f, " is more than {depth} deep")?,
            LoopLimit::Total(total) => write!(f, " has more than {total} events")?,
        }
        f.write_str("; look for a rule that triggers itself, or raise the loop breaker's budget")
    }
}

impl<E> core::error::Error for Runaway<E> {}

#[cfg(feature = "defmt")]
impl<E> defmt::Format for Runaway<E> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(
            f,
            "Runaway({}, {=str:?}, {})",
            self.root,
            self.root_tag.as_str(),
            self.limit
        );
    }
}
