//! Reports after a kernel's fault, which only a GPU survives.

use warpslab::{Error, internals::tape::Tape};

use super::{
    exhaustion::report_in,
    rig::{Call, GIB, MIB, Rig},
};

tests![
    a_tape_that_faults_on_null_is_told_a_size_that_works,
    nulls_of_an_earlier_launch_are_not_blamed_for_a_fault,
];

const ILLEGAL_ADDRESS: i32 = 700;

fn a_tape_that_faults_on_null_is_told_a_size_that_works(rig: &Rig) {
    let tape = Tape::new(&rig.runner, 32768).unwrap();
    let stderr = rig.in_child(&[], || {
        let heap = rig.growing_heap(8 * MIB);
        let error = tape.run_on(&heap).unwrap_err();
        assert_eq!(error.cuda_code(), Some(ILLEGAL_ADDRESS), "{error}");
        let report = report_in(&error);
        assert!(report.failures > 0 && !report.is_exact, "{error}");
        assert!(report.first_size.is_power_of_two() && report.first_size <= 1024, "{error}");
        assert_eq!(heap.exhaustion().as_ref(), Some(report));
        assert_eq!(report_in(&heap.statistics().unwrap_err()), report);
        eprintln!("{error}");
    });
    let Some(stderr) = stderr else { return };
    println!("{stderr}");
    assert!(stderr.contains("the heap of 8 MiB ran out"), "{stderr}");

    let (_, suggestion) = stderr.split_once("Try a limit of ").unwrap().1.split_once('(').unwrap();
    let heap = rig.growing_heap(suggestion.split_once(' ').unwrap().0.parse().unwrap());
    tape.run_on(&heap).unwrap();
    assert_eq!((heap.exhaustion(), tape.wrong_gradients().unwrap()), (None, 0));
}

fn nulls_of_an_earlier_launch_are_not_blamed_for_a_fault(rig: &Rig) {
    rig.in_child(&[], || {
        let (heap, other) = (rig.fixed_heap(MIB), rig.fixed_heap(MIB));
        assert_eq!(rig.call_once(&heap, Call::Malloc(GIB), 0), 0);
        heap.synchronize().unwrap();
        Tape::new(&rig.runner, 32768).unwrap().run_on(&other).unwrap_err();
        assert!(matches!(heap.synchronize(), Err(Error::Cuda(_))));
        assert_eq!(heap.exhaustion().unwrap().failures, 1);
    });
}
