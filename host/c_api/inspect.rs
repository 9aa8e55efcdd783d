//! Statistics and reports.

use std::{
    ffi::{CString, c_char, c_void},
    ptr::{self, NonNull},
};

use bytemuck::{Pod, Zeroable};

use super::{
    Handle, Out, sized,
    status::{Status, c_string, guarded, required},
    with_heap,
};
use crate::{Error, Heap, Result};

/// The size of `warpslab_statistics` in the first release.
const LEAST_BYTES: usize = 96;

const REPORT_SUMMARY: i32 = 0;
const REPORT_JSON: i32 = 1;
const REPORT_EXHAUSTION: i32 = 2;
const REPORT_EXHAUSTION_JSON: i32 = 3;
const REPORT_CHECK: i32 = 4;
const REPORT_CHECK_JSON: i32 = 5;
const REPORT_MAP: i32 = 6;

/// `warpslab_statistics`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Counters {
    struct_bytes: u64,
    live_chunks: u64,
    live_bytes: u64,
    allocations: u64,
    frees: u64,
    failures: u64,
    foreign_frees: u64,
    used_slab_bytes: u64,
    peak_slab_bytes: u64,
    cached_bytes: u64,
    committed_bytes: u64,
    limit_bytes: u64,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_get_statistics(handle: Option<&Handle>, out: *mut c_void) -> Status {
    with_heap(handle, |heap| {
        let out = required(NonNull::new(out), "the result pointer")?;
        let statistics = heap.statistics()?;
        let counters = Counters {
            struct_bytes: 0,
            live_chunks: statistics.live_chunks,
            live_bytes: statistics.live_bytes,
            allocations: statistics.allocations,
            frees: statistics.frees,
            failures: statistics.failures,
            foreign_frees: statistics.foreign_frees,
            used_slab_bytes: statistics.used_slab_bytes,
            peak_slab_bytes: statistics.peak_slab_bytes,
            cached_bytes: statistics.cached_bytes,
            committed_bytes: statistics.committed_bytes,
            limit_bytes: statistics.limit_bytes,
        };
        // SAFETY: the caller passes a `warpslab_statistics`.
        unsafe { sized::write(out.as_ptr(), LEAST_BYTES, "warpslab_statistics", &counters) }
    })
}

fn report(heap: &Heap, kind: i32) -> Result<String> {
    match kind {
        REPORT_SUMMARY => Ok(heap.statistics()?.to_string()),
        REPORT_JSON => Ok(heap.statistics()?.to_json()),
        REPORT_EXHAUSTION => {
            Ok(heap.exhaustion().map_or(String::new(), |report| report.to_string()))
        }
        REPORT_EXHAUSTION_JSON => {
            Ok(heap.exhaustion().map_or("null".into(), |report| report.to_json()))
        }
        REPORT_CHECK => Ok(Some(heap.check()?)
            .filter(|report| !report.is_clean())
            .map_or(String::new(), |report| report.to_string())),
        REPORT_CHECK_JSON => Ok(heap.check()?.to_json()),
        REPORT_MAP => heap.map_svg(&format!("The heap on {}", heap.device())),
        _ => Err(Error::InvalidArgument(format!("there is no report of kind {kind}"))),
    }
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_report(
    handle: Option<&Handle>,
    kind: i32,
    text: Out<*mut c_char>,
) -> Status {
    guarded(|| {
        let text = required(text, "the result pointer")?.write(ptr::null_mut());
        *text = c_string(&report(&required(handle, "the heap")?.read(), kind)?).into_raw();
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_free_report(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: it came from `warpslab_report`, and this is its last use.
        drop(unsafe { CString::from_raw(text) });
    }
}
