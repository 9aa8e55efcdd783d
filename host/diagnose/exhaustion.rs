//! The report on a heap that refused requests.

use std::fmt;

use serde::Serialize;
use warpslab_device::internals::{
    log::{self, Caller, Cause, GRAIN_BYTES},
    metadata::Control,
};

use super::Thread;
use crate::{
    error::{CudaError, Error, Result},
    heap::{Heap, LimitSource},
    tool::Tool,
    units::Bytes,
};

/// A thread that faults or gives up never makes its later requests. They are taken to need at
/// most this many times the heap.
const UNSEEN_DEMAND_FACTOR: u64 = 8;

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
    pub suggested_bytes: Option<u64>,
    #[serde(skip)]
    limit_source: LimitSource,
    #[serde(skip)]
    tool: Option<Tool>,
    /// The most that the heap could have had: its limit, or less if the device is full.
    #[serde(skip)]
    attainable_bytes: u64,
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

/// The failures of the launches that are known to have ended well.
#[derive(Debug, Default)]
pub(super) struct SeenFailures {
    tally: Tally,
    report: Option<Exhaustion>,
    /// Whether the program has had a report.
    was_told: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Tally {
    failures: u64,
    grains: u64,
}

impl Heap {
    /// Waits for the GPU, and reports every request that the heap has refused, if there is one.
    /// This works after a kernel has faulted, too.
    pub fn exhaustion(&self) -> Option<Exhaustion> {
        let at_rest = self.device().synchronize().and_then(|()| self.take_in_failures());
        let report = match at_rest {
            Ok(()) => self.journal().failures().report.clone(),
            Err(_) => self.exhaustion_without_waiting(),
        };
        self.journal().failures().was_told |= report.is_some();
        report
    }

    /// The same from what kernels have told the host so far, so the count may be too low.
    pub(crate) fn exhaustion_without_waiting(&self) -> Option<Exhaustion> {
        let seen = self.journal().failures();
        let unseen = self.logged_failures(&seen);
        [seen.report.clone(), unseen].into_iter().flatten().reduce(Exhaustion::followed_by)
    }

    /// Nulls that no limit of the program's explains, and that it has not asked about.
    pub(crate) fn unexplained_exhaustion(&self) -> Option<Exhaustion> {
        let was_told = self.journal().failures().was_told;
        self.exhaustion_without_waiting().filter(|report| {
            !was_told && matches!(report.cause, FailureCause::HostSilent | FailureCause::UnderTool)
        })
    }

    /// Adds to a kernel's fault the failures or misuses since the last launch that ended well.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match error {
            Error::Cuda(fault) => self
                .blame(Some(fault.clone()))
                .or_else(|| self.blame_misuse(&fault))
                .unwrap_or(Error::Cuda(fault)),
            other => other,
        }
    }

    /// The error of a launch that was cut short, if requests failed in it.
    pub(crate) fn blame(&self, fault: Option<CudaError>) -> Option<Error> {
        let report = Box::new(self.logged_failures(&self.journal().failures())?);
        Some(Error::Exhausted { report, fault })
    }

    /// After a launch that ended well, so that its failures are not blamed for a later fault.
    pub(crate) fn settle_failures(&self) -> Result<()> {
        let is_news = self.logged_tally().failures > self.journal().failures().tally.failures;
        if is_news { self.take_in_failures() } else { Ok(()) }
    }

    fn take_in_failures(&self) -> Result<()> {
        let tally = Tally {
            failures: self.read_control(Control::Failures)?,
            grains: self.read_control(Control::FailedGrains)?,
        };
        if tally.failures == self.journal().failures().tally.failures {
            return Ok(());
        }
        let statistics = self.statistics()?;
        let mean_chunk_bytes = statistics.live_bytes / statistics.live_chunks.max(1);

        let mut seen = self.journal().failures();
        if let Some(report) = self.report_on(&seen, tally, Some(mean_chunk_bytes)) {
            self.journal().erase(log::FAILURE);
            seen.report =
                seen.report.take().into_iter().chain([report]).reduce(Exhaustion::followed_by);
        } else if let Some(report) = &mut seen.report {
            // Threads that were running at the last look left no new record.
            report.failures = report.failures.max(tally.failures);
        } else {
            return Ok(());
        }
        seen.tally = seen.tally.max(tally);
        self.write_control(Control::FailuresSeen, seen.tally.failures)
    }

    fn logged_tally(&self) -> Tally {
        let records = (0..log::TALLY_COUNT)
            .filter_map(|doublings| self.journal().record(log::TALLIES + 2 * doublings));
        records.map(|[failures, grains]| Tally { failures, grains }).max().unwrap_or_default()
    }

    fn logged_failures(&self, seen: &SeenFailures) -> Option<Exhaustion> {
        self.report_on(seen, self.logged_tally(), None)
    }

    /// The failures since `seen`. The mean size of the live chunks is unknown after a fault.
    fn report_on(
        &self,
        seen: &SeenFailures,
        tally: Tally,
        mean_chunk_bytes: Option<u64>,
    ) -> Option<Exhaustion> {
        let [cause, first_size, block, thread] = self.journal().record(log::FAILURE)?;
        let cause = match FailureCause::of(cause) {
            FailureCause::HostSilent if self.tool.is_some() => FailureCause::UnderTool,
            cause => cause,
        };
        let failures = tally.failures.saturating_sub(seen.tally.failures).max(1);
        let refused = tally.grains.saturating_sub(seen.tally.grains).saturating_mul(GRAIN_BYTES);
        let (limit_bytes, committed_bytes) = (self.limit(), self.committed_bytes());
        // After a fault the driver answers nothing, so the figure from the heap's creation serves.
        let room = self.device().facts().map(|facts| facts.free_bytes + committed_bytes);
        let room = room.unwrap_or(self.journal().room_at_creation);
        let demand = Demand { limit_bytes, failures, refused, first_size, mean_chunk_bytes };
        Some(Exhaustion {
            failures,
            is_exact: mean_chunk_bytes.is_some(),
            first_size,
            first_thread: Thread::of(Caller { block, thread }),
            cause,
            limit_bytes,
            // The heap may have given memory back since.
            committed_bytes: (self.bytes_at_denial())
                .filter(|_| cause == FailureCause::DeviceFull)
                .unwrap_or(committed_bytes),
            suggested_bytes: demand.suggestion(room).filter(|_| cause.is_cured_by_size()),
            limit_source: self.limit_source,
            tool: self.tool,
            attainable_bytes: limit_bytes.min(room - room / 16),
        })
    }
}

/// What is known of the memory that a launch wanted.
struct Demand {
    limit_bytes: u64,
    failures: u64,
    refused: u64,
    first_size: u64,
    mean_chunk_bytes: Option<u64>,
}

impl Demand {
    /// Twice the estimated need as a power of two, or all of `room` if that is less.
    fn suggestion(&self, room: u64) -> Option<u64> {
        let most_unseen = self.limit_bytes * (UNSEEN_DEMAND_FACTOR / 2 - 1);
        // A thread that gave up would have come to hold what the others do.
        let unseen = (self.mean_chunk_bytes)
            .map_or(most_unseen, |bytes| bytes.saturating_mul(self.failures).min(most_unseen));
        let need = self.limit_bytes.saturating_add(self.refused.max(self.first_size).max(unseen));
        let ample = need.saturating_add(need).checked_next_power_of_two().unwrap_or(u64::MAX);
        // In whole MiB, and not for a gain that rounding alone could explain.
        let bytes = ample.min(room >> 20 << 20);
        (bytes > self.limit_bytes + self.limit_bytes / 64 && bytes > self.first_size)
            .then_some(bytes)
    }
}

impl FailureCause {
    fn of(code: u64) -> Self {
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

    fn is_cured_by_size(self) -> bool {
        matches!(self, Self::Full | Self::TooLarge | Self::Fragmented)
    }
}

impl Exhaustion {
    /// One JSON object, with the fields' names as keys.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("numbers and names always serialise")
    }

    fn followed_by(self, later: Self) -> Self {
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

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn suggest(refused: u64, mean_chunk_bytes: Option<u64>, room: u64) -> Option<u64> {
        let demand = Demand {
            limit_bytes: 8 * MIB,
            failures: 1,
            refused,
            first_size: refused,
            mean_chunk_bytes,
        };
        demand.suggestion(room)
    }

    #[test]
    fn a_suggestion_covers_the_demand_and_fits_the_device() {
        assert_eq!(suggest(100 * MIB, Some(16), u64::MAX), Some(256 * MIB));
        assert_eq!(suggest(16, None, u64::MAX), Some(64 * MIB));
        assert_eq!(suggest(16, None, 20 * MIB + 5), Some(20 * MIB));
        assert_eq!(suggest(16, Some(16), 8 * MIB), None);
        assert_eq!(suggest(u64::MAX, Some(u64::MAX), 1 << 40), None);
    }
}
