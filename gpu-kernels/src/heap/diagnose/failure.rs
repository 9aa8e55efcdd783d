//! Recording the requests that get null.
//!
//! The exact count stays in device memory. A fault takes that away, so the count is also copied
//! to the log whenever the failures that the host has not seen have grown by an eighth. A million
//! failures cross the bus about a hundred times.

use core::sync::atomic::Ordering::Relaxed;

use crate::heap::RawHeap;
use crate::layout::geometry::{MAX_SLAB_BYTES, MAX_SLABS};
use crate::layout::log::{self, Caller, Cause, GRAIN_BYTES};
use crate::layout::metadata::Control;
use crate::platform::Platform;

/// How long a failed request waits for the first one's record, at most.
const RECORD_WAIT_NS: u64 = 1_000_000;
/// The pause between its looks: about 2 microseconds on a GPU.
const RECORD_PAUSE: u32 = 45;

// Every access here is relaxed: the words guard no memory, and a stale one costs a copy or a wait.
impl<P: Platform> RawHeap<P> {
    /// Notes that `lanes` requests got null for want of room, the caller's for `size` bytes.
    #[inline(never)]
    pub(in crate::heap) fn record_failure(self, size: usize, lanes: u32) {
        // A checked heap has its quarantine left to try, and then records the failure itself.
        if self.layout().base() == 0 || self.layout().is_checked() || self.layout().is_optional() {
            return;
        }
        let before = self.metadata.control(Control::Failures).add(lanes.into(), Relaxed);
        if self.log().is_none() {
            return;
        }
        self.count_failed_bytes(size, lanes);
        let seen = self.read(Control::FailuresSeen);
        let is_unlogged = self.read(Control::FailuresLogged) <= seen;
        let traps = self.read(Control::TrapsOnFailure) != 0;
        if is_unlogged | traps | tally_to_log(before.saturating_sub(seen), lanes).is_some() {
            self.log_failure(size, lanes, before, false);
        }
    }

    /// Adds to the demand that went unmet.
    #[inline(always)]
    pub(super) fn count_failed_bytes(self, bytes: usize, lanes: u32) {
        // Requests that no heap could serve say nothing of the size to try.
        if bytes <= MAX_SLABS as usize * MAX_SLAB_BYTES && !self.layout().is_optional() {
            let grains = (bytes as u64).div_ceil(GRAIN_BYTES) * u64::from(lanes);
            self.metadata.control(Control::FailedGrains).count(grains);
        }
    }

    /// Notes that the caller got null for the alignment that it asked for.
    #[inline(never)]
    pub(in crate::heap) fn record_bad_alignment(self, size: usize) {
        if self.is_ours() {
            let before = self.metadata.control(Control::Failures).add(1, Relaxed);
            self.log_failure(size, 1, before, true);
        }
    }

    /// Whatever is due for the `lanes` failures that followed `before` others.
    #[inline(never)]
    fn log_failure(self, size: usize, lanes: u32, before: u64, bad_alignment: bool) {
        let Some(log) = self.log() else { return };
        let seen = self.read(Control::FailuresSeen);
        if let Some(tally) = tally_to_log(before.saturating_sub(seen), lanes) {
            let (failures, grains) = (before + u64::from(lanes), self.read(Control::FailedGrains));
            log.write::<P, 1>(log::TALLIES + 2 * tally as usize, failures, [grains]);
        }
        if before <= seen {
            let cause =
                if bad_alignment { Cause::BadAlignment } else { self.cause_of_refusal(size) };
            let Caller { block, thread } = Caller::new(P::thread_indices());
            log.write::<P, 3>(log::FAILURE, cause as u64, [size as u64, block, thread]);
            self.metadata.control(Control::FailuresLogged).raise_to(seen + 1);
        }

        // The caller may fault on its null at once, and end the thread that writes the record.
        let start = P::now();
        while self.read(Control::FailuresLogged) <= seen {
            P::pause(RECORD_PAUSE);
            if P::now().wrapping_sub(start) > RECORD_WAIT_NS {
                // The record is late or will not come, so later failures need not wait for it.
                self.metadata.control(Control::FailuresLogged).raise_to(seen + 1);
                break;
            }
        }
        if self.read(Control::TrapsOnFailure) != 0 {
            P::trap();
        }
    }

    #[inline(always)]
    fn cause_of_refusal(self, size: usize) -> Cause {
        let read = |word| self.read(word);
        let slabs = (size.saturating_sub(1) >> self.layout().slab_shift()) as u64 + 1;
        let is = |cause: Cause| read(Control::LastCause) == cause as u64;
        let has_room = read(Control::SlabsInUse).wrapping_add(slabs) <= read(Control::SlabCount);
        if slabs > read(Control::SlabCount) {
            Cause::TooLarge
        } else if is(Cause::HostSilent) {
            Cause::HostSilent
        } else if is(Cause::DeviceFull) {
            Cause::DeviceFull
        } else if is(Cause::Stalled) {
            Cause::Stalled
        } else if has_room && slabs > 1 {
            Cause::Fragmented
        } else {
            Cause::Full
        }
    }
}

/// The tally to write, if `lanes` more failures take the `unseen` ones past a step.
#[inline(always)]
fn tally_to_log(unseen: u64, lanes: u32) -> Option<u32> {
    let doublings = (unseen.min(u32::MAX.into()) as u32 | 1).ilog2();
    let step_shift = doublings.saturating_sub(3);
    ((unseen + u64::from(lanes)) >> step_shift != unseen >> step_shift).then_some(doublings)
}
