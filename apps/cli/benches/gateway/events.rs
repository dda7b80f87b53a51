//! The cost of delivering events to streams.

use std::io::BufRead;
use std::time::Duration;

use crate::lab::Lab;
use crate::rig::http::Reply;
use crate::rig::{Writer, filler};
use crate::{Server, compare};

const TAG: &str = "salt/job/20260229133705123456/ret/web-1";

/// With the tag, an event is about 200 bytes.
const PAD_LEN: usize = 150;

pub fn compare_all(lab: &Lab, servers: &[Server; 2]) {
    for (manner, burst) in [("one at a time", 1), ("in bursts of 100", 100)] {
        for streams in [1, 10, 100] {
            let name = format!("a delivered event, {manner}, {streams} streams");
            compare(&name.replace(" 1 streams", " 1 stream"), servers, |server| {
                cost(lab, server, streams, burst)
            });
        }
    }
}

/// It counts the events that arrive, since rest_tornado may lose some of a burst.
fn cost(lab: &Lab, server: &Server, streams: usize, burst: u64) -> f64 {
    let mut streams: Vec<_> =
        (0..streams).map(|_| server.user.get("/events").expect(200)).collect();
    let (mut bus, mut sent) = (Writer::connect(&lab.sock_dir()), 0);
    // rest_tornado may still be reading what the other was sent.
    server.await_rest();
    server.cost(|| {
        bus.send_all((sent..sent + burst).map(|number| filler(TAG, number, PAD_LEN)));
        sent += burst;
        let mut is_missing = false;
        streams.iter_mut().map(|stream| read_up_to(stream, sent - 1, &mut is_missing)).sum()
    })
}

/// Once one stream has waited in vain for the last event, the others do not wait as long.
fn read_up_to(stream: &mut Reply, last: u64, is_missing: &mut bool) -> usize {
    let patience = Duration::from_millis(if *is_missing { 1 } else { 200 });
    stream.body.get_ref().socket.get_ref().set_read_timeout(Some(patience)).unwrap();
    let mut count = 0;
    for line in (&mut stream.body).lines().map_while(Result::ok) {
        if let Some((_, rest)) = line.split_once("\"n\":") {
            count += 1;
            if rest.split(',').next().unwrap().trim().parse() == Ok(last) {
                return count;
            }
        }
    }
    *is_missing = true;
    count
}

impl Server {
    pub fn await_rest(&self) {
        crate::rig::until("it is at rest", || {
            let before = self.process.group_cpu_time();
            std::thread::sleep(Duration::from_millis(100));
            self.process.group_cpu_time() - before < Duration::from_millis(5)
        });
    }
}
