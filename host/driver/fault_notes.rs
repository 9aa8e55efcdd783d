//! What the error of a kernel's fault says besides the driver's own words.

use std::sync::{
    OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

/// Relaxed: it only words an error.
static STACK_WAS_ESTIMATED: AtomicBool = AtomicBool::new(false);
static PANIC_REPORTS: OnceLock<fn() -> Vec<String>> = OnceLock::new();

/// Some kernel of this process runs on a stack whose size is only an estimate.
pub(super) fn note_estimated_stack() {
    STACK_WAS_ESTIMATED.store(true, Relaxed);
}

pub(super) fn stack_was_estimated() -> bool {
    STACK_WAS_ESTIMATED.load(Relaxed)
}

/// From now on, a fault's error quotes the lines that `reports` gives.
pub(crate) fn quote_panics_from(reports: fn() -> Vec<String>) {
    PANIC_REPORTS.get_or_init(|| reports);
}

pub(crate) fn panics() -> Vec<String> {
    PANIC_REPORTS.get().map_or(Vec::new(), |reports| reports())
}
