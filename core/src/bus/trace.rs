//! Events for `tracing`. They are sent with the lock released, since a subscriber may call the bus.

/// Takes the name of one of `tracing`'s macros, and then that macro's arguments.
macro_rules! trace {
    ($level:ident, $($arguments:tt)*) => {{
        #[cfg(feature = "tracing")]
        tracing::$level!(target: "tagbus", $($arguments)*);
    }};
}

pub(super) use trace;
