//! The report on a heap that refused requests.

use std::time::Duration;

use warpslab::{
    Error, Exhaustion, FailureCause, Heap, Stream,
    internals::{BLOCK_THREADS, tape::Tape},
};

use super::rig::{Call, KIB, MIB, Rig};

tests![
    a_heap_that_refused_nothing_has_no_report,
    every_failure_is_counted_and_the_first_is_described,
    each_cause_is_told_apart,
    a_stopped_host_thread_is_named,
    a_rerun_at_the_suggested_size_has_no_failure,
    a_checked_heaps_suggestion_allows_for_its_padding,
    a_tape_that_gives_up_fits_the_suggested_size,
    the_report_outlives_later_launches_and_a_reset,
    the_trap_option_stops_a_launch_at_the_failing_call,
];

/// The report of an error that must have one.
pub fn report_in(error: &Error) -> &Exhaustion {
    match error {
        Error::Exhausted { report, .. } => report,
        other => panic!("not blamed on the heap: {other}"),
    }
}

fn a_heap_that_refused_nothing_has_no_report(rig: &Rig) {
    let heap = rig.fixed_heap(MIB);
    rig.malloc(&heap, 100, &[64]);
    assert_eq!(rig.call_once(&heap, Call::Malloc(0), 0), 0);
    assert_eq!(heap.exhaustion(), None);
}

fn every_failure_is_counted_and_the_first_is_described(rig: &Rig) {
    let heap = rig.fixed_heap(8 * MIB);
    rig.malloc(&heap, heap.capacity(1000), &[1000]);
    let mut sizes = vec![0; 1000];
    sizes[777] = 999;
    rig.try_malloc(&heap, 1000, &sizes);
    let more = rig.scale(1 << 20, 1 << 14);
    rig.try_malloc(&heap, more, &[16, 1000, 100 * KIB]);

    let report = heap.exhaustion().unwrap();
    assert_eq!((report.failures, report.is_exact), (more + 1, true));
    assert_eq!((report.first_size, report.cause), (999, FailureCause::Full));
    if rig.device.is_gpu() {
        let thread = report.first_thread;
        assert_eq!(thread.block, [777 / BLOCK_THREADS, 0, 0]);
        assert_eq!(thread.thread, [777 % BLOCK_THREADS, 0, 0]);
    }
    let text = report.to_string();
    for phrase in ["heap of 8 MiB ran out", "999 bytes", "where the program sets it"] {
        assert!(text.contains(phrase), "{text}");
    }
}

fn each_cause_is_told_apart(rig: &Rig) {
    let outcome = |heap: &Heap, call| {
        assert_eq!(rig.call_once(heap, call, 0), 0);
        let report = heap.exhaustion().unwrap();
        (report.cause, report.suggested_bytes.is_some())
    };
    for (call, expected) in [
        (Call::Malloc(2 * MIB), (FailureCause::TooLarge, true)),
        (Call::Malloc(u64::MAX), (FailureCause::TooLarge, false)),
        (Call::Calloc(1 << 40, 1 << 40), (FailureCause::TooLarge, false)),
        (Call::AlignedAlloc(48, 48), (FailureCause::BadAlignment, false)),
    ] {
        assert_eq!(outcome(&rig.fixed_heap(MIB), call), expected, "{call:?}");
    }

    let heap = rig.heap_of_slabs(8);
    let mut slabs = rig.malloc(&heap, 8, &[64 * KIB]);
    slabs.addresses.sort_unstable();
    rig.free(&heap, &slabs.only(|index| index % 2 == 0));
    assert_eq!(outcome(&heap, Call::Malloc(128 * KIB)), (FailureCause::Fragmented, true));
}

fn a_stopped_host_thread_is_named(rig: &Rig) {
    let builder = Heap::builder(&rig.device).growth_timeout(Duration::from_millis(20));
    let heap = builder.build().unwrap();
    let chunks = heap.with_growth_stopped(|| rig.try_malloc(&heap, 1 << 13, &[4 * KIB]));
    let report = heap.exhaustion().unwrap();
    assert_eq!((report.cause, report.suggested_bytes), (FailureCause::HostSilent, None));
    assert_eq!(report.failures, chunks.nulls() as u64);
    assert!(report.to_string().contains("host thread"), "{report}");
}

fn a_rerun_at_the_suggested_size_has_no_failure(rig: &Rig) {
    let mixed: Vec<_> = (1..200).map(|step| step * 37).collect();
    for (threads, sizes) in
        [(20_000, &[1000][..]), (4000, &mixed), (20, &[MIB + 1]), (1, &[9 * MIB])]
    {
        let small = rig.growing_heap(MIB);
        assert_ne!(rig.try_malloc(&small, threads, sizes).nulls(), 0);
        let larger = rig.growing_heap(small.exhaustion().unwrap().suggested_bytes.unwrap());
        rig.malloc(&larger, threads, sizes);
        let live_bytes = larger.statistics().unwrap().live_bytes;
        assert!(larger.limit() <= 8 * live_bytes, "{} for {live_bytes}", larger.limit());
    }
}

fn a_checked_heaps_suggestion_allows_for_its_padding(rig: &Rig) {
    let small = rig.checked_heap(64 * KIB);
    rig.try_malloc(&small, 20_000, &[16]);
    let larger = rig.checked_heap(small.exhaustion().unwrap().suggested_bytes.unwrap());
    rig.malloc(&larger, 20_000, &[16]);
}

/// On the GPU the tape faults instead: see `fault`.
fn a_tape_that_gives_up_fits_the_suggested_size(rig: &Rig) {
    let tape = Tape::new(&rig.runner, rig.scale(32768, 4096)).unwrap();
    let small = rig.growing_heap(rig.scale(8 * MIB, MIB));
    tape.run_checking_for_null(&small).unwrap();
    assert_ne!(tape.wrong_gradients().unwrap(), 0);

    let larger = rig.growing_heap(small.exhaustion().unwrap().suggested_bytes.unwrap());
    tape.run_checking_for_null(&larger).unwrap();
    assert_eq!((larger.exhaustion(), tape.wrong_gradients().unwrap()), (None, 0));
}

fn the_report_outlives_later_launches_and_a_reset(rig: &Rig) {
    let heap = rig.fixed_heap(MIB);
    let stream = Stream::default_on(&rig.device);
    let suggestions = [0, 1, 2].map(|launch| {
        rig.try_malloc(&heap, 3, &[2 * MIB + launch]);
        heap.synchronize().unwrap();
        // SAFETY: nothing is using the heap.
        unsafe { heap.reset_async(&stream) }.unwrap();
        heap.exhaustion().unwrap().suggested_bytes
    });
    assert_eq!(suggestions, [Some(16 * MIB); 3], "launches' needs are not summed");
    let report = heap.exhaustion().unwrap();
    assert_eq!((report.failures, report.first_size), (9, 2 * MIB));
}

fn the_trap_option_stops_a_launch_at_the_failing_call(rig: &Rig) {
    /// An illegal instruction or a failed launch, and not an illegal address.
    const TRAP_CODES: [i32; 2] = [715, 719];

    rig.in_child(&[("WARPSLAB_TRAP_ON_FAILURE", "1")], || {
        let tape = Tape::new(&rig.runner, 4096).unwrap();
        let lenient = Heap::builder(&rig.device).limit(MIB).trap_on_failure(false);
        tape.run_checking_for_null(&lenient.build().unwrap()).unwrap();
        tape.run_checking_for_null(&rig.growing_heap(64 * MIB)).unwrap();

        let error = tape.run_checking_for_null(&rig.fixed_heap(MIB)).unwrap_err();
        let is_trap = error.cuda_code().map(|code| TRAP_CODES.contains(&code));
        assert_eq!(is_trap, rig.scale(Some(true), None), "{error}");
        let report = report_in(&error);
        assert!(report.failures > 0 && report.first_size.is_power_of_two(), "{error}");
        assert!(error.to_string().contains("heap of 1 MiB ran out"), "{error}");
    });
}
