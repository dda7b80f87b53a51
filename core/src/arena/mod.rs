//! Fixed memory: arenas, the slots in them, and lists that run through slots by index.

mod budget;
mod chains;
#[cfg(feature = "alloc")]
mod heap;
mod inline;
mod lengths;
pub(crate) mod list;
mod set;
mod slots;
mod storage;
mod zero_option;

pub(crate) use self::budget::Budget;
pub(crate) use self::chains::{Chains, Filed, Filing, bucket_of, scramble};
#[cfg(feature = "alloc")]
pub use self::heap::Heap;
#[cfg(feature = "alloc")]
pub(crate) use self::heap::{prefault, reserve, zeroed};
pub use self::lengths::ArenaLengths;
pub(crate) use self::list::{Fifo, Neighbours};
pub(crate) use self::set::SlotSet;
pub(crate) use self::slots::{Chained, Id, MaybeId, Meter, Serial, SideTable, Slots};
pub(crate) use self::storage::Arena;
pub use self::storage::{Arenas, Blank, Constant, InlineStorage, Parts, Storage};
pub(crate) use self::zero_option::{ZeroOption, fill};
