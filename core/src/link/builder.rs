//! The endpoints whose calls a link carries.

use core::fmt;

use postcard_schema::Schema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::calls::{Exposed, Forwarded, Routed};
use super::endpoint::Link;
use super::portable::Portable;
use super::types::Options;
use crate::bus::{Endpoint, Host, Scope, Server};
use crate::pattern::Patterns;
use crate::types::Error;

impl<H: Host<Event: Portable>, P: Patterns, const FRAME: usize, const WINDOW: usize>
    Link<H, P, FRAME, WINDOW>
{
    /// Begins a link that also carries calls. `scope` and `wants` are as for [`new`](Self::new).
    pub fn builder(scope: Scope<H>, wants: P) -> Builder<H, P, FRAME, WINDOW> {
        Builder { scope, wants: Routed::new(wants) }
    }
}

/// The endpoints whose calls a [`Link`] is to carry. It comes from [`Link::builder`].
///
/// ```
/// use tagbus_std::link::{Link, Options};
/// use tagbus_std::{Bus, Endpoint, Limits, Pattern};
///
/// const READ_PIN: Endpoint<u8, bool> = Endpoint::new("pin/read");
/// const TIME: Endpoint<(), u64> = Endpoint::new("host/time");
///
/// let bus: Bus = Bus::new(Limits::default());
/// let link = Link::<_, _>::builder(bus.scope("link")?, Pattern::prefix("edge/"))
///     .expose(TIME) // the device calls this bus
///     .forward(bus.serve(READ_PIN, 16)?) // and `bus.call(READ_PIN, ..)` goes to the device
///     .build(Options::DEFAULT)?;
/// # Ok::<(), tagbus_std::Error>(())
/// ```
#[must_use = "there is no link until this is built"]
pub struct Builder<H: Host, P, const FRAME: usize, const WINDOW: usize> {
    scope: Scope<H>,
    wants: Routed<P>,
}

impl<H: Host<Event: Portable>, P: Patterns, const FRAME: usize, const WINDOW: usize>
    Builder<H, P, FRAME, WINDOW>
{
    /// Lets the peer call `endpoint` on this bus. The peer has to [`forward`](Self::forward) it.
    ///
    /// The server can start and stop at any time. Each of the peer's calls takes a wait's slot here,
    /// and when its caller gives up, the server sees that it [has gone](crate::Caller::is_gone).
    pub fn expose<Q, R>(
        self,
        endpoint: Endpoint<Q, R>,
    ) -> Builder<H, impl Patterns + use<H, P, Q, R, FRAME, WINDOW>, FRAME, WINDOW>
    where
        Q: DeserializeOwned + Schema + Send + 'static,
        R: Serialize + Schema + Send + 'static,
    {
        let route = Exposed::<H, Q, R, WINDOW>::new(self.scope.bus(), endpoint);
        Builder { wants: self.wants.and(route), scope: self.scope }
    }

    /// Sends the calls of `server` to the peer, which has to [`expose`](Self::expose) its endpoint.
    ///
    /// Up to the smaller `WINDOW` of the two ends, and at most 32, are under way at a time. The others
    /// wait, as all do while the link is down. None is sent twice. Beside the usual reasons, a call
    /// can end with:
    ///
    /// - [`Ended::WrongTypes`](crate::Ended::WrongTypes) if the peer declares the endpoint differently;
    /// - [`Ended::PeerRestarted`](crate::Ended::PeerRestarted), [`Ended::PeerFull`](crate::Ended::PeerFull)
    ///   or [`Ended::TooLarge`](crate::Ended::TooLarge);
    /// - [`Ended::Unanswered`](crate::Ended::Unanswered) within two heartbeats, if it or its reply is
    ///   damaged on the way.
    pub fn forward<Q, R>(
        self,
        server: Server<H, Q, R>,
    ) -> Builder<H, impl Patterns + use<H, P, Q, R, FRAME, WINDOW>, FRAME, WINDOW>
    where
        Q: Serialize + Schema + Send + 'static,
        R: DeserializeOwned + Schema + Send + 'static,
    {
        let route = Forwarded::<H, Q, R, WINDOW>::new(server);
        Builder { wants: self.wants.and(route), scope: self.scope }
    }

    /// Makes the link.
    ///
    /// # Errors
    /// As for [`Link::new`].
    pub fn build(self, options: Options) -> Result<Link<H, P, FRAME, WINDOW>, Error> {
        Link::with_routes(self.scope, self.wants, options)
    }
}

impl<H: Host, P, const FRAME: usize, const WINDOW: usize> fmt::Debug
    for Builder<H, P, FRAME, WINDOW>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
