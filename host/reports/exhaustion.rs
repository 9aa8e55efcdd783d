//! Explaining the requests that a heap refused, from its log.

use warpslab_device::internals::log::{self, Caller, GRAIN_BYTES};

use super::reporter::Reporter;
use crate::{
    error::{CudaError, Error, Exhaustion, FailureCause, Thread},
    heap::seen::{SeenFailures, Tally},
};

/// A thread that faults or gives up never makes its later requests. They are taken to need at
/// most this many times the heap.
const UNSEEN_DEMAND_FACTOR: u64 = 8;

impl Reporter<'_> {
    /// The refused requests that kernels have told the host of so far, so the count may be too low.
    pub fn exhaustion_without_waiting(&self) -> Option<Exhaustion> {
        let seen = self.heap.journal().failures();
        let unseen = self.logged_failures(&seen);
        [seen.report.clone(), unseen].into_iter().flatten().reduce(Exhaustion::followed_by)
    }

    /// Nulls that no limit of the program's explains, and that it has not asked about.
    pub fn unexplained_exhaustion(&self) -> Option<Exhaustion> {
        let was_told = self.heap.journal().failures().was_told;
        self.exhaustion_without_waiting().filter(|report| {
            !was_told && matches!(report.cause, FailureCause::HostSilent | FailureCause::UnderTool)
        })
    }

    /// Adds to a kernel's fault the failures or misuses since the last launch that ended well.
    pub fn explain(&self, error: Error) -> Error {
        match error {
            Error::Cuda(fault) => self
                .blame(Some(fault.clone()))
                .or_else(|| self.blame_misuse(&fault))
                .unwrap_or(Error::Cuda(fault)),
            other => other,
        }
    }

    /// The error of a launch that was cut short, if requests failed in it.
    pub fn blame(&self, fault: Option<CudaError>) -> Option<Error> {
        let report = Box::new(self.logged_failures(&self.heap.journal().failures())?);
        Some(Error::Exhausted { report, fault })
    }

    pub(super) fn logged_tally(&self) -> Tally {
        let records = (0..log::TALLY_COUNT)
            .filter_map(|doublings| self.heap.journal().record(log::TALLIES + 2 * doublings));
        records.map(|[failures, grains]| Tally { failures, grains }).max().unwrap_or_default()
    }

    fn logged_failures(&self, seen: &SeenFailures) -> Option<Exhaustion> {
        self.report_on(seen, self.logged_tally(), None)
    }

    /// The failures since `seen`. The mean size of the live chunks is unknown after a fault.
    pub(super) fn report_on(
        &self,
        seen: &SeenFailures,
        tally: Tally,
        mean_chunk_bytes: Option<u64>,
    ) -> Option<Exhaustion> {
        let [cause, first_size, block, thread] = self.heap.journal().record(log::FAILURE)?;
        let cause = match FailureCause::of(cause) {
            FailureCause::HostSilent if self.heap.tool.is_some() => FailureCause::UnderTool,
            cause => cause,
        };
        let failures = tally.failures.saturating_sub(seen.tally.failures).max(1);
        let refused = tally.grains.saturating_sub(seen.tally.grains).saturating_mul(GRAIN_BYTES);
        let (limit_bytes, committed_bytes) = (self.heap.limit(), self.heap.committed_bytes());
        // After a fault the driver answers nothing, so the figure from the heap's creation serves.
        let room = self.heap.device().facts().map(|facts| facts.free_bytes + committed_bytes);
        let room = room.unwrap_or(self.heap.journal().room_at_creation);
        let demand = Demand { limit_bytes, failures, refused, first_size, mean_chunk_bytes };
        Some(Exhaustion {
            failures,
            is_exact: mean_chunk_bytes.is_some(),
            first_size,
            first_thread: Thread::of(Caller { block, thread }),
            cause,
            limit_bytes,
            // The heap may have given memory back since.
            committed_bytes: (self.heap.bytes_at_denial())
                .filter(|_| cause == FailureCause::DeviceFull)
                .unwrap_or(committed_bytes),
            suggested_bytes: demand.suggestion(room).filter(|_| cause.is_cured_by_size()),
            limit_source: self.heap.limit_source,
            tool: self.heap.tool,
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
