//! Taking in the exact count of refused requests, from a heap at rest.

use warpslab_device::internals::{log, metadata::Control};

use super::reporter::Reporter;
use crate::{
    error::{Exhaustion, Result},
    heap::seen::Tally,
};

impl Reporter<'_> {
    /// [`Heap::exhaustion`](crate::Heap::exhaustion).
    pub fn exhaustion(&self) -> Option<Exhaustion> {
        let at_rest = self.heap.device().synchronize().and_then(|()| self.take_in_failures());
        let report = match at_rest {
            Ok(()) => self.heap.journal().failures().report.clone(),
            Err(_) => self.exhaustion_without_waiting(),
        };
        self.heap.journal().failures().was_told |= report.is_some();
        report
    }

    /// After a launch that ended well, so that its failures are not blamed for a later fault.
    pub fn settle_failures(&self) -> Result<()> {
        let is_news = self.logged_tally().failures > self.heap.journal().failures().tally.failures;
        if is_news { self.take_in_failures() } else { Ok(()) }
    }

    fn take_in_failures(&self) -> Result<()> {
        let tally = Tally {
            failures: self.heap.read_control(Control::Failures)?,
            grains: self.heap.read_control(Control::FailedGrains)?,
        };
        if tally.failures == self.heap.journal().failures().tally.failures {
            return Ok(());
        }
        let statistics = self.statistics()?;
        let mean_chunk_bytes = statistics.live_bytes / statistics.live_chunks.max(1);

        let mut seen = self.heap.journal().failures();
        if let Some(report) = self.report_on(&seen, tally, Some(mean_chunk_bytes)) {
            self.heap.journal().erase(log::FAILURE);
            seen.report =
                seen.report.take().into_iter().chain([report]).reduce(Exhaustion::followed_by);
        } else if let Some(report) = &mut seen.report {
            // Threads that were running at the last look left no new record.
            report.failures = report.failures.max(tally.failures);
        } else {
            return Ok(());
        }
        seen.tally = seen.tally.max(tally);
        self.heap.write_control(Control::FailuresSeen, seen.tally.failures)
    }
}
