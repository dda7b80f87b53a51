//! Typed calls, and requests by key.

use super::*;

/// Has another thread finish a request, and gives `caller` the response. Returns whether the reply
/// was accepted, and what `caller` got.
fn answer<T>(
    scope: &Scope<Tag>,
    deadline: Duration,
    caller: impl FnOnce(Response<u8, Tag>) -> T,
) -> (bool, T) {
    let pending = std::sync::Arc::new(scope.requests(1).unwrap());
    let ((id, response), table) = (pending.start(deadline).unwrap(), pending.clone());
    let reader = spawn(move || table.finish(id, 7).is_ok());
    let outcome = caller(response);
    (reader.join().unwrap(), outcome)
}

#[test]
fn a_reply_by_key_against_its_deadline() {
    check(|_, scope| {
        let outcome = answer(scope, NEAR, |response| response.block());
        assert!(matches!(outcome, (true, Ok(7)) | (false, Err(Ended::TimedOut))));
    });
}

#[test]
fn a_reply_by_key_against_the_end_of_its_connection() {
    check(|_, scope| {
        let outcome = answer(scope, FAR, |response| {
            scope.close();
            response.block()
        });
        assert!(matches!(outcome, (true, Ok(7)) | (false, Err(Ended::Closed))));
    });
}

#[test]
fn a_reply_by_key_against_a_caller_that_gives_up() {
    check(|_, scope| _ = answer(scope, FAR, |response| drop(response)));
}

fn call(
    bus: &Bus<Tag>,
    number: u8,
    deadline: Duration,
) -> thread::JoinHandle<Result<u8, (Error, Option<u8>)>> {
    let bus = bus.clone();
    spawn(move || bus.call(DOUBLE, number, deadline).block().map_err(|it| (it.error, it.request)))
}

#[test]
fn a_caller_against_the_call_that_has_the_only_slot() {
    check(|bus, scope| {
        let (mut server, mut first) = (scope.serve(DOUBLE, 1).unwrap(), bus.call(DOUBLE, 1, None));
        assert!(Pin::new(&mut first).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let second = call(bus, 2, FAR);
        let mut serve = || server.next().block().map(|(number, caller)| caller.reply(2 * number));
        assert_eq!((serve(), first.block(), serve()), (Some(()), Ok(2), Some(())));
        assert_eq!(second.join().unwrap(), Ok(4));
    });
}

#[test]
fn a_call_against_the_end_of_its_server() {
    check(|bus, scope| {
        let (mut server, caller) = (scope.serve(DOUBLE, 1).unwrap(), call(bus, 1, FAR));
        let taken = server.try_next().unwrap();
        drop(server);
        let reply = taken.map(|(_, caller)| caller.reply(2)).map(|()| 2);
        assert_eq!(caller.join().unwrap(), reply.ok_or((Ended::Unheard.into(), Some(1))));
    });
}

#[test]
fn a_call_against_a_drain() {
    check(|bus, scope| {
        let (mut server, caller) = (scope.serve(DOUBLE, 1).unwrap(), call(bus, 1, FAR));
        scope.drain(None).unwrap();
        while let Some((_, caller)) = server.next().block() {
            caller.reply(2);
        }
        assert!(matches!(
            caller.join().unwrap(),
            Ok(2) | Err((Error::Ended(Ended::Drained), Some(1)))
        ));
    });
}

#[test]
fn a_server_that_watches_its_caller_against_the_caller_leaving() {
    check(|bus, scope| {
        let (mut server, mut call) = (scope.serve(DOUBLE, 1).unwrap(), bus.call(DOUBLE, 1, None));
        assert!(Pin::new(&mut call).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let (_, mut caller) = server.try_next().unwrap().unwrap();
        let watching = spawn(move || caller.gone().block());
        drop(call);
        watching.join().unwrap();
    });
}
