//! The report on a heap that refused requests.

use std::fmt;

use serde::Serialize;
use warpslab_device::internals::log::Cause;

use super::thread::Thread;
use crate::{tool::Tool, units::Bytes};

/// The requests that a heap refused. It prints as a few sentences on one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Exhaustion {
    /// How many requests got null.
    pub failures: u64,
    /// False if a fault ended the kernel, and `failures` is a lower bound.
    pub is_exact: bool,
    /// The bytes that the first of them asked for.
    pub first_size: u64,
    /// The thread that made it.
    pub first_thread: Thread,
    /// Why it failed.
    pub cause: FailureCause,
    /// The heap's limit.
    pub limit_bytes: u64,
    /// The memory that the heap held.
    pub committed_bytes: u64,
    /// A limit to try, unless no limit that the device has room for would help.
    ///
    /// It is twice the sum of the limit and the unmet demand, rounded up to a power of two, and no
    /// more than the device has room for. A thread that gave up is taken to have needed a chunk of
    /// the mean live size. After a fault it is at least eight times the limit, if that fits.
    pub suggested_bytes: Option<u64>,
    #[serde(skip)]
    pub(crate) limit_source: LimitSource,
    #[serde(skip)]
    pub(crate) tool: Option<Tool>,
    /// The most that the heap could have had: its limit, or less if the device is full.
    #[serde(skip)]
    pub(crate) attainable_bytes: u64,
}

/// Why a request got null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureCause {
    /// The heap is at its limit, and has no room.
    Full,
    /// The request is larger than the whole heap.
    TooLarge,
    /// The heap has enough unused slabs, but they are not side by side.
    Fragmented,
    /// The heap is below its limit, but the device has no more memory to give.
    DeviceFull,
    /// The host thread did not grow the heap within the timeout.
    HostSilent,
    /// The alignment is not a power of two, or is larger than a slab.
    BadAlignment,
    /// Another thread held the room, and stalled.
    Stalled,
    /// The heap used up what it had committed beforehand for one of NVIDIA's tools.
    UnderTool,
}

/// Who set a heap's limit, and so how it can be raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LimitSource {
    /// `WARPSLAB_HEAP_BYTES`, or its default.
    Environment,
    Program,
    /// `cudaLimitMallocHeapSize`, made a cap.
    #[cfg(feature = "c-api")]
    CudaLimit,
}

impl FailureCause {
    pub(crate) fn of(code: u64) -> Self {
        let causes = [
            (Cause::TooLarge, Self::TooLarge),
            (Cause::Fragmented, Self::Fragmented),
            (Cause::DeviceFull, Self::DeviceFull),
            (Cause::HostSilent, Self::HostSilent),
            (Cause::BadAlignment, Self::BadAlignment),
            (Cause::Stalled, Self::Stalled),
        ];
        causes.into_iter().find(|&(raw, _)| raw as u64 == code).map_or(Self::Full, |pair| pair.1)
    }

    pub(crate) fn is_cured_by_size(self) -> bool {
        matches!(self, Self::Full | Self::TooLarge | Self::Fragmented)
    }
}

impl Exhaustion {
    /// One JSON object, with the fields' names as keys.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("numbers and names always serialise")
    }

    pub(crate) fn followed_by(self, later: Self) -> Self {
        Self {
            failures: self.failures + later.failures,
            is_exact: later.is_exact,
            committed_bytes: later.committed_bytes,
            suggested_bytes: self.suggested_bytes.max(later.suggested_bytes),
            ..self
        }
    }
}

impl fmt::Display for Exhaustion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { failures, first_size, first_thread, cause, .. } = self;
        let (limit, committed) = (Bytes(self.limit_bytes), Bytes(self.committed_bytes));
        match cause {
            FailureCause::BadAlignment | FailureCause::Stalled => {
                write!(f, "the heap of {limit} refused requests: ")
            }
            FailureCause::DeviceFull | FailureCause::HostSilent | FailureCause::UnderTool => {
                write!(f, "the heap ran out at {committed} of its {limit}: ")
            }
            _ => write!(f, "the heap of {limit} ran out: "),
        }?;
        let at_least = if self.is_exact { "" } else { "at least " };
        let plural = if *failures == 1 { "" } else { "s" };
        write!(f, "{at_least}{failures} request{plural} failed. ")?;
        write!(f, "The first was for {first_size} bytes, by {first_thread}")?;
        f.write_str(match cause {
            FailureCause::Full => ".",
            FailureCause::TooLarge => ", which is more than the whole heap.",
            FailureCause::Fragmented => ", and the free memory was in smaller pieces.",
            FailureCause::DeviceFull => ", and the device had no more memory to grow into.",
            FailureCause::HostSilent => {
                ", and the host thread did not answer in time. Commit the memory beforehand with \
                 WARPSLAB_RESERVE_BYTES, or wait longer with WARPSLAB_GROWTH_TIMEOUT_MS. A heap's \
                 own options for the reserve and the growth timeout override both."
            }
            FailureCause::UnderTool => ", and a heap cannot grow during a kernel under ",
            FailureCause::BadAlignment => {
                ", with an alignment that is not a power of two or is larger than a slab."
            }
            FailureCause::Stalled => ", while a stalled thread held the room. It may be retried.",
        })?;
        if let Some(tool) = self.tool.filter(|_| *cause == FailureCause::UnderTool) {
            let more = self.committed_bytes.saturating_add(*first_size).saturating_mul(2);
            let more = more.min(self.attainable_bytes);
            return write!(f, "{tool}. Commit more beforehand: try WARPSLAB_RESERVE_BYTES={more}.");
        }
        match self.suggested_bytes {
            Some(bytes) => {
                write!(f, " Try a limit of {} ", Bytes(bytes))?;
                match self.limit_source {
                    LimitSource::Environment => write!(f, "(WARPSLAB_HEAP_BYTES={bytes})."),
                    LimitSource::Program => write!(f, "({bytes} bytes) where the program sets it."),
                    #[cfg(feature = "c-api")]
                    LimitSource::CudaLimit => f.write_str(
                        "for cudaLimitMallocHeapSize, or unset WARPSLAB_HEAP_SIZE_IS_CAP.",
                    ),
                }
            }
            None if cause.is_cured_by_size() => {
                f.write_str(" The device has no memory for a heap that would do.")
            }
            None => Ok(()),
        }
    }
}
