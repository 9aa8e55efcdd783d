//! The misuse that a checked heap's kernels record.

use warpslab_device::internals::{log, metadata::Control};

use crate::{
    error::{CudaError, Error, Misuse, Result},
    heap::Heap,
};

/// The most misuses that a heap keeps the details of.
pub(super) const MOST_LISTED: usize = 1000;

/// What the host has taken from the log, or found at a reset.
#[derive(Clone, Debug, Default)]
pub(super) struct SeenMisuses {
    pub count: u64,
    pub listed: Vec<Misuse>,
    pub has_warned_of_capture: bool,
    /// The part of `count` that kernels recorded.
    from_kernels: u64,
    /// How many of `listed` precede the last reset.
    before_reset: usize,
    /// The first and the number of those that no call has given its caller yet.
    unreported: Option<(Misuse, u64)>,
}

impl SeenMisuses {
    /// Adds `count` misuses, of which these are the first.
    pub fn add(&mut self, count: u64, misuses: &[Misuse]) {
        self.count += count;
        self.listed.extend(misuses);
        self.listed.truncate(MOST_LISTED);
        self.unreported = self.unreported_with(count, misuses);
    }

    /// Those that can concern the chunks that the heap has now.
    pub fn since_reset(&self) -> &[Misuse] {
        &self.listed[self.before_reset..]
    }

    pub fn note_reset(&mut self) {
        self.before_reset = self.listed.len();
    }

    fn unreported_with(&self, count: u64, misuses: &[Misuse]) -> Option<(Misuse, u64)> {
        match self.unreported {
            Some((first, earlier)) => Some((first, earlier + count)),
            None => misuses.first().map(|&first| (first, count)),
        }
    }
}

impl Heap {
    /// Fails if kernels have recorded misuse since the last look, or a reset has found any.
    pub(crate) fn settle_misuses(&self) -> Result<()> {
        self.take_in_misuses()?.map_or(Ok(()), Err)
    }

    /// The error of a launch that faulted, if misuse came first.
    pub(super) fn blame_misuse(&self, fault: &CudaError) -> Option<Error> {
        let (seen, logged) = (self.journal().misuses(), self.logged_misuses());
        let (first, count) = seen.unreported_with(logged.len() as u64, &logged)?;
        Some(Error::Misuse { first: Box::new(first), count, fault: Some(fault.clone()) })
    }

    /// Moves the log's records to the journal, and gives the error that is due.
    pub(super) fn take_in_misuses(&self) -> Result<Option<Error>> {
        if !self.is_checked() {
            return Ok(None);
        }
        let mut seen = self.journal().misuses();
        let total = self.read_control(Control::Misuses)?;
        self.empty_the_log(&mut seen, total, |total| {
            self.write_control(Control::MisusesSeen, total)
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
            record_indices().for_each(|index| self.journal().erase(index));
            acknowledge(total)?;
            seen.add(total - seen.from_kernels, &logged);
            seen.from_kernels = total;
        }
        Ok(())
    }

    fn logged_misuses(&self) -> Vec<Misuse> {
        let records = record_indices().filter_map(|index| self.journal().record(index));
        records.filter_map(Misuse::of_record).collect()
    }
}

fn record_indices() -> impl Iterator<Item = usize> {
    (log::MISUSES..).step_by(log::MISUSE_WORDS).take(log::MISUSE_COUNT)
}
