//! Embassy's clock and its times, on its mock driver.

use embassy_time::{Duration, MockDriver};
use tagbus_core::{Clock, Deadline, Embassy};
use tagbus_tests::secs;

#[test]
fn its_durations_and_instants_are_deadlines_and_its_ticks_are_the_clock() {
    MockDriver::get().advance(Duration::from_secs(5));
    assert_eq!(Embassy::ticks(), 5 * u64::from(Embassy::TICKS_PER_SECOND));
    assert_eq!(Deadline::from(Duration::from_secs(2)), secs(2).into());
    assert_eq!(Deadline::from(embassy_time::Instant::from_secs(8)), secs(3).into());
}
