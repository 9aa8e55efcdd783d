//! Catching what goes wrong, and telling the host.

mod checked;
mod failure;
mod quarantine;
mod terms;

use core::sync::atomic::Ordering::Relaxed;

pub(super) use terms::Terms;

use super::RawHeap;
use crate::layout::metadata::Control;
use crate::platform::{LAYOUT_VERSION, Platform};

/// A heap's [`log`](crate::layout::log), by its address.
#[derive(Clone, Copy)]
struct Log(usize);

impl<P: Platform> RawHeap<P> {
    /// Whether the handle has metadata that this code can read. A heap of another version is told.
    #[inline(always)]
    fn is_ours(self) -> bool {
        let (has_memory, version) = (self.layout().base() != 0, self.layout().version());
        if has_memory && version != LAYOUT_VERSION {
            self.announce_as_stranger(version);
        }
        has_memory && version == LAYOUT_VERSION
    }

    #[inline(never)]
    fn announce_as_stranger(self, version: u32) {
        // The first version has no word for this.
        let word = if version == 0 { 0 } else { self.read(Control::Stranger) };
        if word == 0 {
            P::trap();
        }
        // SAFETY: every later version gives a word of the host that lives as long as the heap.
        unsafe { P::store_to_host(word as usize, P::layout_version().into()) };
        // The caller may fault on its null at once.
        P::flush_to_host();
    }

    #[inline(always)]
    fn log(self) -> Option<Log> {
        let address = self.read(Control::Log) as usize;
        (address != 0).then_some(Log(address))
    }

    /// The same heap, by a handle that is not checked.
    #[inline(always)]
    fn unchecked(self) -> Self {
        // SAFETY: the memory is the same.
        unsafe { Self::new(self.layout().with_checks(false)) }
    }

    /// A word that is constant or guards no memory, so that a relaxed load will do.
    #[inline(always)]
    fn read(self, word: Control) -> u64 {
        self.metadata.control(word).load(Relaxed)
    }
}

impl Log {
    /// Writes a record at `index`, and returns once the host has it.
    #[inline(always)]
    fn write<P: Platform, const N: usize>(self, index: usize, first: u64, rest: [u64; N]) {
        // SAFETY: the log lives as long as the heap, and callers take indices from its layout.
        let store = |index: usize, value| unsafe { P::store_to_host(self.0 + 8 * index, value) };
        for (offset, value) in rest.into_iter().enumerate() {
            store(index + 1 + offset, value);
        }
        // Pairs with the host's acquire of the first word.
        P::flush_to_host();
        store(index, first);
        P::flush_to_host();
    }
}
