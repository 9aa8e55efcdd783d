//! What the drop-in reports when a heap or the process ends.
//!
//! The driver is dead before the last exit handlers run. So ours looks at the heaps early, looks
//! again after any destructor that launches a kernel, and its last findings are printed at the end.
//! Failed requests are printed at once, since a destructor may abort on the fault that they caused.

use std::{
    collections::BTreeMap,
    process,
    sync::{
        Mutex, MutexGuard, Once, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use super::heaps;
use crate::{
    Heap, c_api::status::guarded, reports::farewell::STILL_RUNNING, say::say,
    settings::read_switch, tool::Tool,
};

/// The exiting thread, from when our handler has run until it is registered again; otherwise 0.
/// Relaxed: only that thread writes it, and any other finds that it is not its own.
static HANDLED_BY: AtomicU64 = AtomicU64::new(0);

/// The process that has findings, and the lines for each context's heap.
static FINDINGS: Mutex<(u32, BTreeMap<u64, Vec<String>>)> = Mutex::new((0, BTreeMap::new()));

fn findings() -> MutexGuard<'static, (u32, BTreeMap<u64, Vec<String>>)> {
    FINDINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn this_thread() -> u64 {
    // SAFETY: it cannot fail.
    unsafe { libc::pthread_self() }
}

fn register_again() {
    // SAFETY: the library is linked so that it is never unloaded.
    unsafe { libc::atexit(look_at_heaps) };
}

/// Call it once CUDA has started, so that our handler runs before CUDA's.
pub(super) fn register() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(register_again);
}

/// A handler registered during exit runs next. Other threads are ignored, or exit might never end.
pub(super) fn note_launch() {
    let thread = HANDLED_BY.load(Relaxed);
    if thread != 0 && thread == this_thread() {
        HANDLED_BY.store(0, Relaxed);
        register_again();
    }
}

fn prints_statistics() -> bool {
    read_switch("WARPSLAB_PRINT_STATISTICS")
}

fn statistics(heap: &Heap) -> Option<String> {
    prints_statistics().then(|| match heap.statistics() {
        Ok(statistics) => statistics.to_string(),
        Err(error) => format!("no statistics: {error}"),
    })
}

fn on_device(heap: &Heap, text: String) -> String {
    format!("{}: {text}", heap.device())
}

/// For a heap that ends with its context. Dropping it prints the rest.
pub(super) fn report_before_drop(context: u64, heap: &Heap) {
    findings().1.remove(&context);
    let exhaustion = heap.exhaustion().map(|report| report.to_string());
    exhaustion.into_iter().chain(statistics(heap)).for_each(|text| say(on_device(heap, text)));
}

fn report_at_exit(heap: &Heap, at_rest: bool) -> Vec<String> {
    /// What has been printed.
    static SAID: Mutex<Vec<String>> = Mutex::new(Vec::new());

    let exhaustion =
        if at_rest { heap.exhaustion() } else { heap.reporter().exhaustion_without_waiting() };
    let mut said = SAID.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(text) = exhaustion.map(|report| on_device(heap, report.to_string()))
        && !said.contains(&text)
    {
        say(&text);
        said.push(text);
    }
    let mut lines = Vec::new();
    if at_rest {
        lines.extend(statistics(heap).into_iter().chain(heap.reporter().parting_words()));
    } else if prints_statistics() || heap.reporter().is_watched() {
        lines.push(STILL_RUNNING.into());
    }
    lines.into_iter().map(|text| on_device(heap, text)).collect()
}

extern "C" fn look_at_heaps() {
    /// Relaxed: only the exiting thread uses it.
    static HAS_LOOKED: AtomicBool = AtomicBool::new(false);

    guarded(|| {
        heaps::end_lost();
        // Later, the tool may have torn down its own record of the heap's mappings.
        let is_first_look = !HAS_LOOKED.swap(true, Relaxed);
        let sanitizer = is_first_look && Tool::current() == Some(Tool::Sanitizer);
        for entry in heaps::all() {
            // Another thread's trim holds the lock while it waits for the GPU.
            let Some(heap) = entry.handle.try_read() else { continue };
            let at_rest = (prints_statistics() || heap.reporter().is_watched())
                && heap.reporter().comes_to_rest();
            // The tool takes the heap's own memory for a leak, which it is only if chunks are live.
            let may_end = sanitizer && at_rest && !entry.is_handed_out.load(Relaxed);
            if may_end && heap.statistics().is_ok_and(|all| all.live_chunks == 0) {
                report_before_drop(entry.context, &heap);
                heaps::end_early(&entry);
            } else {
                let lines = report_at_exit(&heap, at_rest);
                let mut findings = findings();
                findings.0 = process::id();
                findings.1.insert(entry.context, lines);
            }
        }
        HANDLED_BY.store(this_thread(), Relaxed);
        Ok(())
    });
}

/// The loader calls it after the program's exit handlers and destructors.
#[used]
#[unsafe(link_section = ".fini_array")]
static PRINT_FINDINGS: extern "C" fn() = {
    extern "C" fn print() {
        // A forked child may have inherited the lock held.
        if let Ok(findings) = FINDINGS.try_lock()
            && findings.0 == process::id()
        {
            findings.1.values().flatten().for_each(say);
        }
    }
    print
};
