//! What safe code may do to a CPU heap, and what the allocator traits promise it.

use std::alloc::{GlobalAlloc, Layout};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, hint::black_box, panic, thread};

use allocator_api2::{boxed::Box, vec::Vec};
use warpslab::{Device, Heap, HeapBuilder};

fn small_heap() -> HeapBuilder {
    Heap::builder(&Device::cpu()).limit(1 << 20).fixed()
}

#[test]
fn shrinking_on_a_full_heap_is_no_failure() {
    for (traps, checked) in [(false, false), (true, false), (false, true), (true, true)] {
        let heap = small_heap().trap_on_failure(traps).checked(checked).build().unwrap();
        let full_chunk = |_| Vec::<u8, _>::with_capacity_in(1024, heap.cpu_ref().unwrap());
        let mut all: Vec<_> = (0..heap.capacity(1024)).map(full_chunk).collect();
        let before = all[0].as_ptr();
        all[0].push(7);
        all[0].shrink_to_fit();
        assert_eq!((all[0].as_ptr(), &all[0][..]), (before, &[7][..]));
        assert!(heap.exhaustion().is_none(), "traps {traps}, checked {checked}");
        drop(all);
        assert!(heap.check().unwrap().is_clean());
    }
}

/// ThreadSanitizer is what would see a race here.
#[test]
fn a_heap_in_use_can_be_inspected() {
    let heap = small_heap().checked(true).build().unwrap();
    let (view, is_done) = (heap.cpu_ref().unwrap(), AtomicBool::new(false));
    let mut counter = Box::new_in(0u64, view);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                *black_box(&mut counter).as_mut() += *Box::new_in(1u64, view);
            }
        });
        let answers: Vec<_> = (0..20).map(|_| heap.check().and(heap.statistics())).collect();
        is_done.store(true, Relaxed);
        assert!(answers.iter().all(Result::is_ok));
    });
    assert_eq!(heap.check().unwrap().leaked_chunks, 1);
}

#[test]
fn a_trap_in_global_alloc_aborts() {
    const IS_CHILD: &str = "WARPSLAB_TEST_CHILD";
    const SIGABRT: i32 = 6;

    if env::var_os(IS_CHILD).is_some() {
        let heap = small_heap().trap_on_failure(true).build().unwrap();
        let view = heap.cpu_ref().unwrap();
        // SAFETY: the layout is not empty.
        let _ = panic::catch_unwind(|| unsafe { view.alloc(Layout::new::<[u8; 2 << 20]>()) });
        return;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let child = child.args(["a_trap_in_global_alloc", "--nocapture"]).env(IS_CHILD, "1");
    let output = child.output().unwrap();
    assert_eq!(output.status.signal(), Some(SIGABRT));
    assert!(String::from_utf8_lossy(&output.stderr).contains("traps on failure"));
}
