//! Knowing that the process is ending, when nothing may wait for a kernel and the driver soon goes,
//! or that a plug-in is, which may take its CUDA runtime and the context with it.

use std::{
    process,
    sync::{
        LazyLock, Once,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

/// How long the exit waits for a give-back that has begun.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// How long the unloading of a plug-in does, and how long it then has the driver to itself.
#[cfg(feature = "c-api")]
const LONGEST_UNLOADING_WAIT: Duration = Duration::from_secs(10);
#[cfg(feature = "c-api")]
const UNLOADING_MS: u64 = 2000;

/// Sequentially consistent, like the next two: either the exit sees the work, or the work sees the exit.
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// No work begins before this reading of [`clock_ms`].
static PAUSED_UNTIL: AtomicU64 = AtomicU64::new(0);
/// The process whose thread is inside [`unless_exiting`], or 0.
static AT_WORK: AtomicU32 = AtomicU32::new(0);

pub(crate) fn is_exiting() -> bool {
    IS_EXITING.load(SeqCst)
}

/// Call it once the driver has started, so that our handler runs before the driver's.
pub(super) fn watch() {
    static AT_EXIT: Once = Once::new();
    // SAFETY: the shared library is linked so that it is never unloaded.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(begin_exit) });
    watch_main_thread();
}

/// For programs that make their heaps on other threads.
#[cfg(feature = "c-api")]
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = watch_main_thread;

extern "C" fn watch_main_thread() {
    /// Thread-locals end before static objects do, one of which may own a heap.
    struct EndOfMainThread;

    impl Drop for EndOfMainThread {
        fn drop(&mut self) {
            begin_exit();
        }
    }

    // SAFETY: it only reads this thread's number.
    if unsafe { libc::gettid() } as u32 == process::id() {
        thread_local!(static GUARD: EndOfMainThread = const { EndOfMainThread });
        let _ = GUARD.try_with(|_| ());
    }
}

/// Runs driver calls of the one background thread that makes them unasked.
pub(super) fn unless_exiting(work: impl FnOnce()) {
    AT_WORK.store(process::id(), SeqCst);
    if !is_exiting() && clock_ms() >= PAUSED_UNTIL.load(SeqCst) {
        work();
    }
    AT_WORK.store(0, SeqCst);
}

/// Keeps that thread out of the driver while a plug-in's runtime shuts down.
#[cfg(feature = "c-api")]
pub(crate) fn pause_for_unloading() {
    if !is_exiting() {
        PAUSED_UNTIL.store(u64::MAX, SeqCst);
        wait_for_work(LONGEST_UNLOADING_WAIT);
        PAUSED_UNTIL.store(clock_ms() + UNLOADING_MS, SeqCst);
    }
}

fn clock_ms() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_millis() as u64
}

extern "C" fn begin_exit() {
    IS_EXITING.store(true, SeqCst);
    wait_for_work(LONGEST_WAIT);
}

fn wait_for_work(longest: Duration) {
    let deadline = Instant::now() + longest;
    while AT_WORK.load(SeqCst) == process::id() && Instant::now() < deadline {
        thread::sleep(Duration::from_micros(100));
    }
}
