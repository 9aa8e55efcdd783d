//! The misuse that a checked heap's kernels record.

use warpslab_device::internals::{log, metadata::Control};

use super::reporter::Reporter;
use crate::{
    error::{CudaError, Error, Misuse, Result},
    heap::seen::SeenMisuses,
};

impl Reporter<'_> {
    /// Fails if kernels have recorded misuse since the last look, or a reset has found any.
    pub fn settle_misuses(&self) -> Result<()> {
        self.take_in_misuses()?.map_or(Ok(()), Err)
    }

    /// The error of a launch that faulted, if misuse came first.
    pub(super) fn blame_misuse(&self, fault: &CudaError) -> Option<Error> {
        let (seen, logged) = (self.heap.journal().misuses(), self.logged_misuses());
        let (first, count) = seen.unreported_with(logged.len() as u64, &logged)?;
        Some(Error::Misuse { first: Box::new(first), count, fault: Some(fault.clone()) })
    }

    /// Moves the log's records to the journal, and gives the error that is due.
    pub(super) fn take_in_misuses(&self) -> Result<Option<Error>> {
        if !self.heap.is_checked() {
            return Ok(None);
        }
        let mut seen = self.heap.journal().misuses();
        let total = self.heap.read_control(Control::Misuses)?;
        self.empty_the_log(&mut seen, total, |total| {
            self.heap.write_control(Control::MisusesSeen, total)
        })?;
        let error = |(first, count)| Error::Misuse { first: Box::new(first), count, fault: None };
        Ok(seen.unreported.take().map(error))
    }

    /// Adds the log's records to `seen`, given the kernels' `total` and a way to set
    /// [`Control::MisusesSeen`].
    pub(super) fn empty_the_log(
        &self,
        seen: &mut SeenMisuses,
        total: u64,
        acknowledge: impl FnOnce(u64) -> Result<()>,
    ) -> Result<()> {
        if total > seen.from_kernels {
            let logged = self.logged_misuses();
            record_indices().for_each(|index| self.heap.journal().erase(index));
            acknowledge(total)?;
            seen.add(total - seen.from_kernels, &logged);
            seen.from_kernels = total;
        }
        Ok(())
    }

    fn logged_misuses(&self) -> Vec<Misuse> {
        let records = record_indices().filter_map(|index| self.heap.journal().record(index));
        records.filter_map(Misuse::of_record).collect()
    }
}

fn record_indices() -> impl Iterator<Item = usize> {
    (log::MISUSES..).step_by(log::MISUSE_WORDS).take(log::MISUSE_COUNT)
}
