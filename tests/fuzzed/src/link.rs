use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use crc::{CRC_32_ISCSI, Crc};
use tagbus_core::adapter::BusState;
use tagbus_core::link::{Link, Notice, Options};
use tagbus_core::raw::Router;
use tagbus_core::{Endpoint, Gap, Host, InlineEvent, Limits, Overflow, Pattern, Pool, Queue};
use tagbus_std::simulated::Bus;

type Event = InlineEvent<16, 16>;

const SERVED: Endpoint<u8, u8> = Endpoint::new("served");
const CALLED: Endpoint<u8, u8> = Endpoint::new("called");

/// A link under arbitrary bytes. An operation is a byte, a length, and that many bytes, which
/// most often go in as the body of a frame with a good CRC.
pub fn link(mut script: &[u8]) {
    let limits = Limits::SMALL.holding_patterns(1).scopes(5).endpoints(2).retained(2);
    let bus = Bus::<Event>::new(limits);
    // No random epoch, so that the fuzzer can learn the link's id.
    bus.host().lock(|state| *state = BusState::new(Router::with_limits(limits).unwrap()));
    let scope = bus.scope("fuzz").unwrap();
    let mut holder =
        scope.subscribe(Pattern::prefix("h"), Queue::new(1).overflow(Overflow::Hold)).unwrap();
    let link =
        Link::<_, _, 64, 2>::builder(bus.scope("link").unwrap(), Pattern::ALL).expose(SERVED);
    let mut link = link.forward(bus.serve(CALLED, 1).unwrap()).build(Options::DEFAULT).unwrap();
    let (mut server, mut calls) = (bus.serve(SERVED, 1).unwrap(), VecDeque::new());
    let (mut is_up, mut lost) = (false, 0u64);

    while let [operation, len, rest @ ..] = script {
        let bytes;
        (bytes, script) = rest.split_at(rest.len().min(usize::from(len % 80)));
        match operation % 16 {
            _ if *operation == 255 => {
                calls.truncate(2);
                calls.push_front(bus.call(CALLED, *len, None));
            }
            _ if *operation == 254 => {
                _ = server.try_next().unwrap().map(|(number, caller)| caller.reply(number))
            }
            0 => link.handle_input(bytes),
            1 => link.handle_cut(),
            2 => _ = bus.host().advance(Duration::from_secs(1)),
            3 => _ = holder.try_recv(),
            4 | 5 => {
                _ = Event::new(&String::from_utf8_lossy(bytes), bytes)
                    .map(|event| bus.publish(event))
            }
            _ => {
                let body =
                    [bytes, &Crc::<u32>::new(&CRC_32_ISCSI).checksum(bytes).to_le_bytes()].concat();
                link.handle_input(&[&[0], &cobs::encode_vec(&body)[..], &[0]].concat());
            }
        }
        calls.retain_mut(|call| {
            Pin::new(call).poll(&mut Context::from_waker(Waker::noop())).is_pending()
        });
        let falls_silent = (0..100).any(|_| {
            link.consume_output(usize::MAX);
            let poll = link.poll(&mut Context::from_waker(Waker::noop()), |notice| match notice {
                Notice::Up | Notice::Down => {
                    assert_ne!(std::mem::replace(&mut is_up, notice == Notice::Up), is_up)
                }
                Notice::Gap(Gap::Lost(events)) => lost = lost.saturating_add(events),
                _ => {}
            });
            assert!(poll.is_pending());
            link.output().is_empty()
        });
        assert!(falls_silent && link.is_up() == is_up && link.stats().lost == lost);
    }
    drop((link, scope, server, calls));
    assert!(Pool::ALL.iter().all(|&pool| bus.gauge(pool).used == 0));
}
