//! The library on real clocks, threads and executors.
//!
//! These tests assert that nothing comes early and that everything comes, never how soon.

mod executors;
mod on_std;
mod on_tokio;
mod suite;

/// Whether a count of wake-ups comes to stand still for half a second.
fn settles<N: PartialEq>(count: impl Fn() -> N) -> bool {
    (0..20).any(|_| {
        let before = count();
        std::thread::sleep(tagbus_tests::millis(500));
        count() == before
    })
}

/// Runs every case of the suite on every executor.
macro_rules! run_suite {
    ($cases:tt on $($module:ident: $executor:ident),*) => {$(
        mod $module {
            run_suite!($cases $executor);
        }
    )*};
    ([$($case:ident),* $(,)?] $executor:ident) => {$(
        #[test]
        fn $case() {
            use crate::executors::{run_watched, $executor};
            run_watched::<$executor, _>(crate::suite::$case::<$executor>);
        }
    )*};
}

run_suite!(
    [
        a_request_is_answered_by_another_task,
        replies_by_key_reach_their_callers_in_any_order,
        a_deadline_can_be_one_of_stds_instants,
        no_deadline_fires_early,
        no_deadline_fires_early_on_a_busy_bus,
        an_earlier_deadline_wakes_a_sleeping_driver,
        a_gather_streams_replies_and_names_the_missing,
        received_and_lost_add_up_under_concurrent_publishers,
        a_pattern_swap_leaves_no_gap,
        futures_that_lose_a_select_lose_no_event,
        a_wait_that_moves_to_another_task_wakes_that_task,
        closing_a_scope_wakes_its_tasks_with_the_reason,
        a_shutdown_wakes_every_task,
        a_scopes_deadline_cuts_a_future_short,
        a_periodic_timer_keeps_to_its_grid,
        a_task_that_feeds_itself_starves_nobody,
        a_panicking_waker_disturbs_nobody_else,
        a_panicking_drop_leaves_the_bus_usable,
        a_panicking_clone_leaves_the_event_in_place,
        an_idle_bus_wakes_nobody,
    ] on
    tokio_one_thread: TokioOneThread,
    tokio_many_threads: TokioManyThreads,
    futures_pool: FuturesPool,
    smol_one_thread: SmolOneThread,
    flat_static_bus: FlatStaticBus
);

/// These need parts that flat storage does not have, or a bus that can be dropped.
mod on_the_heap {
    run_suite!(
        [
            many_callers_share_a_small_server_until_it_drains,
            workers_share_every_job_once_although_some_leave,
            a_slow_reader_of_last_values_ends_with_the_newest,
            a_holding_reader_gets_everything_in_order_from_many_publishers,
            a_panicking_filter_ends_only_its_own_listener,
            dropping_the_last_handle_drops_every_payload,
        ] on
        tokio_one_thread: TokioOneThread,
        tokio_many_threads: TokioManyThreads,
        futures_pool: FuturesPool,
        smol_one_thread: SmolOneThread
    );
}
