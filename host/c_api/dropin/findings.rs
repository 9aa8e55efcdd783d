//! What the drop-in says of a heap that ends, and the lines that it keeps for the end of the process.

use std::{
    collections::BTreeMap,
    process,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::{Heap, reports::farewell::STILL_RUNNING, say::say, settings::read_switch};

/// The process that has findings, and the lines for each context's heap.
static FINDINGS: Mutex<(u32, BTreeMap<u64, Vec<String>>)> = Mutex::new((0, BTreeMap::new()));

fn findings() -> MutexGuard<'static, (u32, BTreeMap<u64, Vec<String>>)> {
    FINDINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn prints_statistics() -> bool {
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

pub(super) fn report_at_exit(heap: &Heap, at_rest: bool) -> Vec<String> {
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

/// Replaces the lines that will be printed for a context's heap.
pub(super) fn keep(context: u64, lines: Vec<String>) {
    let mut findings = findings();
    findings.0 = process::id();
    findings.1.insert(context, lines);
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
