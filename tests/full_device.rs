//! A growing heap on a CPU whose memory runs out and comes back, and in a forked child.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use warpslab::{Device, FailureCause, Heap};

static IS_FULL: AtomicBool = AtomicBool::new(false);

/// Takes the place of the C library's, and refuses to commit reserved addresses while `IS_FULL`.
#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    address: usize,
    bytes: usize,
    protection: i32,
    flags: i32,
    file: i32,
    offset: i64,
) -> i64 {
    if IS_FULL.load(SeqCst) && flags & libc::MAP_FIXED != 0 && protection != libc::PROT_NONE {
        return -1;
    }
    let [protection, flags, file] = [protection, flags, file].map(i64::from);
    // SAFETY: the caller meets the terms of `mmap`.
    unsafe { libc::syscall(libc::SYS_mmap, address, bytes, protection, flags, file, offset) }
}

/// One test, since the two parts change the whole process.
#[test]
fn a_heap_outlasts_a_full_device_and_a_fork() {
    let heap = Heap::builder(&Device::cpu()).limit(1 << 30).build().unwrap();
    let view = heap.cpu_ref().unwrap();
    IS_FULL.store(true, SeqCst);
    while !view.malloc(4096).is_null() {}
    assert!(view.malloc(4096).is_null() && view.malloc(8 << 20).is_null());
    IS_FULL.store(false, SeqCst);
    assert!(!view.malloc(8 << 20).is_null() && !view.malloc(4096).is_null());
    assert_eq!(heap.exhaustion().unwrap().cause, FailureCause::DeviceFull);

    // SAFETY: the child runs only this thread's code, and ends without unwinding or exit handlers.
    unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::alarm(30);
            drop(heap);
            let own = Heap::new(&Device::cpu()).unwrap();
            libc::_exit(own.cpu_ref().unwrap().malloc(64 << 20).is_null().into());
        }
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
    assert!(!heap.cpu_ref().unwrap().malloc(64 << 20).is_null());
}
