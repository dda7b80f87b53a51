//! One end of the link, in a place that outlasts its boots.
//!
//! A link's nonce depends on its address. So a device has the same one after a restart, which is the
//! hard case, and a seed shows the same run again.

use std::task::{Context, Poll};

use tagbus_core::link::{Builder, Link, Notice, Options};
use tagbus_core::{Bus, Ended, Pattern, Patterns, Pool};

use crate::calls::ENDPOINTS;
use crate::machine::{Boot, On};
use crate::message::REPLIES;
use crate::wire::Wire;

pub const WINDOW: usize = 4;

pub fn wants_of(side: usize) -> [Pattern<'static>; 2] {
    [Pattern::suffix(["b", "a"][side]), REPLIES]
}

/// Hides the link's type, which has no name once it carries calls.
pub trait End {
    fn start(&mut self, options: Options);
    fn stop(&mut self);
    fn poll(&mut self, cx: &mut Context<'_>, notify: &mut dyn FnMut(Notice)) -> Poll<Ended>;
    /// Returns whether it has written anything.
    fn write(&mut self, wire: &mut Wire) -> bool;
    fn read(&mut self, bytes: &[u8]);
    fn cut(&mut self);
}

pub fn end_on<S: Boot>(bus: &'static Bus<On<S>>, side: usize) -> Box<dyn End> {
    let plain = move || Link::builder(bus.scope("link").unwrap(), wants_of(side));
    if bus.limits().capacity(Pool::Endpoints) == 0 {
        return Box::new(Place { builder: plain, link: None });
    }
    let builder = move || {
        let forwarded = bus.serve_in(ENDPOINTS[1 - side], &bus.host().slots[1 - side]).unwrap();
        plain().expose(ENDPOINTS[side]).forward(forwarded)
    };
    Box::new(Place { builder, link: None })
}

struct Place<F, S: Boot, P> {
    builder: F,
    link: Option<Link<On<S>, P, 128, WINDOW>>,
}

impl<F: Fn() -> Builder<On<S>, P, 128, WINDOW>, S: Boot, P: Patterns> End for Place<F, S, P> {
    fn start(&mut self, options: Options) {
        self.link = Some((self.builder)().build(options).unwrap());
    }

    fn stop(&mut self) {
        self.link = None;
    }

    fn poll(&mut self, cx: &mut Context<'_>, notify: &mut dyn FnMut(Notice)) -> Poll<Ended> {
        self.link.as_mut().map_or(Poll::Pending, |link| link.poll(cx, notify))
    }

    fn write(&mut self, wire: &mut Wire) -> bool {
        let Some(link) = &mut self.link else { return false };
        let len = wire.write(link.output());
        link.consume_output(len);
        len > 0
    }

    fn read(&mut self, bytes: &[u8]) {
        self.link.iter_mut().for_each(|link| link.handle_input(bytes));
    }

    fn cut(&mut self) {
        self.link.iter_mut().for_each(Link::handle_cut);
    }
}
