//! Saving the evidence of misuse that a reset would wipe.

use std::{mem, sync::atomic::AtomicU64};

use warpslab_device::internals::metadata::Control;

use super::{check::CheckReport, reporter::Reporter};
use crate::{driver::Stream, error::Result, heap::quarantine::QuarantineList, say::say};

impl Reporter<'_> {
    /// On a checked heap, waits for `stream` and keeps every misuse for the next wait to report.
    /// All copies go through that stream, so no other is waited for.
    ///
    /// # Safety
    /// Once the stream's work is done, nothing is using the heap.
    pub unsafe fn examine_before_reset(&self, stream: &Stream) -> Result<()> {
        let Some(quarantine) = self.heap.quarantine() else { return Ok(()) };
        if stream.is_capturing()? {
            self.warn_of_captured_reset();
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        let examine = || unsafe { self.keep_misuses(quarantine, stream) };
        stream.beside_captures(examine).map_err(|error| self.explain(error))
    }

    /// # Safety
    /// As for [`Self::examine_before_reset`].
    unsafe fn keep_misuses(&self, quarantine: &QuarantineList, stream: &Stream) -> Result<()> {
        stream.synchronize()?;
        // SAFETY: the heap is at rest, by the caller's promise.
        let (snapshot, freed) =
            unsafe { (self.snapshot_on(stream)?, quarantine.chunks_on(stream)?) };

        let mut seen = self.heap.journal().misuses();
        self.empty_the_log(&mut seen, snapshot.control(Control::Misuses), |total| {
            let address = snapshot.layout().control(Control::MisusesSeen).get() as u64;
            let word = [AtomicU64::new(total)];
            // SAFETY: this is one word of the metadata of a heap at rest. The driver has read
            // pageable memory, such as `word`, by the time that it returns.
            unsafe { stream.write_async(address, &word) }?;
            stream.synchronize()
        })?;
        let CheckReport { misuse_count, misuses, .. } =
            self.examine_chunks(&snapshot, &freed, seen.since_reset())?;
        seen.add(misuse_count, &misuses);
        seen.note_reset();
        Ok(())
    }

    fn warn_of_captured_reset(&self) {
        if !mem::replace(&mut self.heap.journal().misuses().has_warned_of_capture, true) {
            say(format_args!(
                "{}: a reset that is captured into a graph cannot examine a checked \
                 heap, so a stray write that no free has found by then is not reported. Reset \
                 outside the graph to have it reported.",
                self.heap.device()
            ));
        }
    }
}
