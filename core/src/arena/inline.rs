//! Storage in arrays inside the router.

/// Declares a storage type whose arenas are arrays inside the router.
///
/// Each line names a method of [`Limits`](crate::Limits); what is left out keeps its value from
/// [`Limits::SMALL`](crate::Limits::SMALL). A limit that is out of range fails the build.
///
/// Code is linked only for what has room. So `quotas` also turns on draining and moving a scope's deadline,
/// `holding_patterns` turns on back-pressure, work groups and waiting for a listener, and `retained` turns
/// on queues that keep the latest.
///
/// ```
/// use tagbus_core::raw::Router;
/// use tagbus_core::{InlineEvent, inline_storage};
///
/// inline_storage! {
///     /// Room for one sensor's traffic.
///     struct Pools { waits: 8, subscriptions: 2, events: 4 }
/// }
///
/// let router = const { Router::<InlineEvent<24, 32>, Pools>::new() };
/// assert_eq!(router.gauge(tagbus_core::Pool::Waits).capacity, 8);
/// ```
#[macro_export]
macro_rules! inline_storage {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($limit:ident: $value:expr),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug)]
        $vis struct $name;

        impl $name {
            #[doc(hidden)]
            pub const __LIMITS: $crate::Limits = $crate::Limits::SMALL$(.$limit($value))*;
            #[doc(hidden)]
            pub const __LENGTHS: $crate::__private::ArenaLengths = $crate::__private::ArenaLengths::inline(&$name::__LIMITS);
        }

        impl $crate::__private::Constant for $name {}

        impl $crate::__private::Arenas for $name {
            type Flat<T: $crate::__private::Blank> = [T; $name::__LENGTHS.is_flat as usize];
            type Stepped<T: $crate::__private::Blank> = [T; !$name::__LENGTHS.is_flat as usize];
            type Scopes<T: $crate::__private::Blank> = [T; $name::__LENGTHS.scopes];
            type Listeners<T: $crate::__private::Blank> = [T; $name::__LENGTHS.listeners];
            type Subscriptions<T: $crate::__private::Blank> = [T; $name::__LENGTHS.subscriptions];
            type Patterns<T: $crate::__private::Blank> = [T; $name::__LENGTHS.patterns];
            type Chunks<T: $crate::__private::Blank> = [T; $name::__LENGTHS.chunks];
            type Filters<T: $crate::__private::Blank> = [T; $name::__LENGTHS.filters];
            type Events<T: $crate::__private::Blank> = [T; $name::__LENGTHS.events];
            type Entries<T: $crate::__private::Blank> = [T; $name::__LENGTHS.entries];
            type History<T: $crate::__private::Blank> = [T; $name::__LENGTHS.history];
            type Quotas<T: $crate::__private::Blank> = [T; $name::__LENGTHS.quotas];
            type Buckets<T: $crate::__private::Blank> = [T; $name::__LENGTHS.buckets];
            type IndexTotals<T: $crate::__private::Blank> = [T; ($name::__LENGTHS.buckets > 0) as usize];
            type Ranks<T: $crate::__private::Blank> = [T; $name::__LENGTHS.ranks];
            type Wheel<T: $crate::__private::Blank> = [T; $name::__LENGTHS.wheels];
            type PatternNotes<T: $crate::__private::Blank> = [T; $name::__LENGTHS.pattern_notes];
            type Gates<T: $crate::__private::Blank> = [T; $name::__LENGTHS.gates];
            type Endpoints<T: $crate::__private::Blank> = [T; $name::__LENGTHS.endpoints];
            type Retained<T: $crate::__private::Blank> = [T; $name::__LENGTHS.retained];
            type LatestQueues<T: $crate::__private::Blank> = [T; $name::__LENGTHS.latest_queues];
            type LatestEntries<T: $crate::__private::Blank> = [T; $name::__LENGTHS.latest_entries];
            type Uncapped<T: $crate::__private::Blank> = [T; $name::__LENGTHS.uncapped];
            type Sweeps<T: $crate::__private::Blank> = [T; ($name::__LENGTHS.quotas > 0) as usize];
            type Watchers<T: $crate::__private::Blank> = [T; ($name::__LENGTHS.gates > 0) as usize];
            type HeapOnly<T: $crate::__private::Blank> = [T; 0];
            type Logs<T: $crate::__private::Blank> = [T; 0];

            const PARTS: $crate::__private::Parts = $name::__LENGTHS.parts();
            const UNSET: Self = $name;

            fn limits(&self) -> &$crate::Limits {
                &$name::__LIMITS
            }
        }
    };
}
