//! Knowing that the process is ending, when nothing may wait for a kernel and the driver soon goes,
//! or that a plug-in is, which may take its CUDA runtime and the context with it.

use std::{
    mem::MaybeUninit,
    process, ptr,
    sync::{
        Once,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

/// How long the exit waits for a give-back that has begun.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// How long the unloading of a plug-in does.
#[cfg(feature = "c-api")]
const LONGEST_UNLOADING_WAIT: Duration = Duration::from_secs(10);

/// Keeps the background thread's driver calls apart from an ending. All its accesses are sequentially
/// consistent: either the ending sees the work, or the work sees the ending.
struct Endings {
    is_exiting: AtomicBool,
    /// The plug-ins whose unloading has begun, and is not known to be over.
    unloadings: AtomicU32,
    /// The process whose thread is inside [`unless_exiting`], or 0.
    at_work: AtomicU32,
}

static ENDINGS: Endings = Endings::none();

pub(crate) fn is_exiting() -> bool {
    ENDINGS.is_exiting.load(SeqCst)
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
    ENDINGS.admit(work);
}

/// Keeps that thread out of the driver while a plug-in's runtime shuts down.
#[cfg(feature = "c-api")]
pub(crate) fn pause_for_unloading() {
    ENDINGS.begin_unloading();
}

/// Lets that thread work again once the unloadings so far are over. It must hold no heap meanwhile.
pub(super) fn outlast_unloadings() {
    ENDINGS.outlast_unloadings();
}

extern "C" fn begin_exit() {
    ENDINGS.is_exiting.store(true, SeqCst);
    ENDINGS.wait_for_work(LONGEST_WAIT);
}

impl Endings {
    const fn none() -> Self {
        Self {
            is_exiting: AtomicBool::new(false),
            unloadings: AtomicU32::new(0),
            at_work: AtomicU32::new(0),
        }
    }

    fn admit(&self, work: impl FnOnce()) {
        self.at_work.store(process::id(), SeqCst);
        if !self.is_exiting.load(SeqCst) && self.unloadings.load(SeqCst) == 0 {
            work();
        }
        self.at_work.store(0, SeqCst);
    }

    #[cfg(feature = "c-api")]
    fn begin_unloading(&self) {
        if !self.is_exiting.load(SeqCst) {
            self.unloadings.fetch_add(1, SeqCst);
            self.wait_for_work(LONGEST_UNLOADING_WAIT);
        }
    }

    fn outlast_unloadings(&self) {
        let begun = self.unloadings.load(SeqCst);
        if begun != 0 {
            let mut unused = MaybeUninit::uninit();
            // SAFETY: writes at most one record. It waits for the loader's lock, which `dlclose` holds.
            unsafe { libc::dladdr(ptr::from_ref(self).cast(), unused.as_mut_ptr()) };
            self.unloadings.fetch_sub(begun, SeqCst);
        }
    }

    fn wait_for_work(&self, longest: Duration) {
        let deadline = Instant::now() + longest;
        while self.at_work.load(SeqCst) == process::id() && Instant::now() < deadline {
            thread::sleep(Duration::from_micros(100));
        }
    }
}

#[cfg(all(test, feature = "c-api"))]
mod tests {
    use super::*;

    #[test]
    fn an_unloading_waits_for_work_that_has_begun_and_holds_back_more() {
        let (endings, is_done) = (Endings::none(), AtomicBool::new(false));
        thread::scope(|scope| {
            endings.admit(|| {
                scope.spawn(|| {
                    endings.begin_unloading();
                    assert!(is_done.load(SeqCst));
                });
                while endings.unloadings.load(SeqCst) == 0 {
                    thread::yield_now();
                }
                thread::sleep(Duration::from_millis(20));
                is_done.store(true, SeqCst);
            });
        });
        endings.admit(|| unreachable!("the unloading is not over"));
        endings.outlast_unloadings();
        endings.admit(|| is_done.store(false, SeqCst));
        assert!(!is_done.load(SeqCst));
    }
}
