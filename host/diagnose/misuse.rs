//! The misuse that a checked heap's kernels record.

use std::fmt;

use serde::Serialize;
use warpslab_device::internals::{
    log::{self, Caller},
    metadata::Control,
};

use super::Thread;
use crate::{
    error::{CudaError, Error, Result},
    heap::Heap,
};

/// The most misuses that a heap keeps the details of.
pub(super) const MOST_LISTED: usize = 1000;

/// One wrong free or write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Misuse {
    /// What was done.
    pub kind: MisuseKind,
    /// The pointer that was freed, or the first byte that was found changed.
    pub address: u64,
    /// The chunk that the address belongs to, as its owner got it, if that is known.
    pub chunk: Option<u64>,
    /// The size that the chunk was requested with, if that is known.
    pub size: Option<u64>,
    /// The thread that made a wrong free. Writes are found afterwards, so for those it is the last
    /// to allocate or free the chunk, unless the write destroyed that record.
    pub thread: Option<Thread>,
}

/// What a checked heap catches. A `realloc` counts as a free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MisuseKind {
    /// A free of memory of the heap that is not allocated.
    DoubleFree,
    /// A free of a pointer from outside the heap.
    ForeignPointer,
    /// A free of a pointer into the heap at which no chunk starts.
    InteriorPointer,
    /// A write past a chunk's requested size.
    Overflow,
    /// A write to a chunk that was freed.
    WriteAfterFree,
    /// A write just below a chunk.
    Underflow,
}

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

impl Misuse {
    fn of_record(record: [u64; log::MISUSE_WORDS]) -> Option<Self> {
        let [code, address, chunk, size, block, thread] = record;
        let kinds = [
            (log::Misuse::DoubleFree, MisuseKind::DoubleFree),
            (log::Misuse::ForeignPointer, MisuseKind::ForeignPointer),
            (log::Misuse::InteriorPointer, MisuseKind::InteriorPointer),
            (log::Misuse::Overflow, MisuseKind::Overflow),
            (log::Misuse::WriteAfterFree, MisuseKind::WriteAfterFree),
            (log::Misuse::Underflow, MisuseKind::Underflow),
        ];
        let (_, kind) = kinds.into_iter().find(|&(raw, _)| raw as u64 == code)?;
        let [chunk, size] = [chunk, size].map(|word| (word != 0).then_some(word));
        // That thread's name lay beside the size, in the freed chunk.
        let is_named = kind != MisuseKind::WriteAfterFree || size.is_some();
        let thread = is_named.then(|| Thread::of(Caller { block, thread }));
        Some(Self { kind, address, chunk, size, thread })
    }
}

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, by) = match self.kind {
            MisuseKind::DoubleFree => ("double free of", "by"),
            MisuseKind::ForeignPointer => ("free of the foreign pointer", "by"),
            MisuseKind::InteriorPointer => ("free of the interior pointer", "by"),
            MisuseKind::Overflow => ("write past the end, at", "last allocated or freed by"),
            MisuseKind::WriteAfterFree => ("write after free, at", "freed by"),
            MisuseKind::Underflow => ("write below the start, at", "last allocated or freed by"),
        };
        write!(f, "{what} {:#x}", self.address)?;
        if let Some(chunk) = self.chunk {
            let size = self.size.map_or(String::new(), |size| format!(" of {size} bytes"));
            match self.address.wrapping_sub(chunk) as i64 {
                0 if self.kind == MisuseKind::DoubleFree => write!(f, ", a chunk{size}"),
                offset => write!(f, ", offset {offset} in the chunk{size} at {chunk:#x}"),
            }?;
        }
        self.thread.map_or(Ok(()), |thread| write!(f, ", {by} {thread}"))
    }
}
