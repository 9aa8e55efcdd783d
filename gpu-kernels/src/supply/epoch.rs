//! The epoch, which changes whenever a stored refusal may have ceased to be true.
//!
//! Its word has a wrapping version in the top 40 bits, and in the low 24 the number of threads that
//! are withdrawing something that a refusal may rest on.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Metadata;
use crate::layout::metadata::Control;
use crate::platform::Platform;
use crate::sync::word::Word;

const NEXT_VERSION: u64 = 1 << 24;
/// The part of the epoch, and of a stored refusal, that is not the version.
pub const LOW_FIELD: u64 = NEXT_VERSION - 1;

#[derive(Clone, Copy)]
pub(crate) struct Epoch<P>(Word<P>);

impl<P: Platform> Metadata<P> {
    #[inline(always)]
    pub(crate) fn epoch(self) -> Epoch<P> {
        Epoch(self.control(Control::Epoch))
    }
}

impl<P: Platform> Epoch<P> {
    #[inline(always)]
    pub(crate) fn read(self) -> u64 {
        // Acquire: pairs with the releases in `withdraw` and `advance`.
        self.0.load(Acquire)
    }

    /// Voids all refusals, after room has appeared that no flag watched.
    #[inline(always)]
    pub(crate) fn advance(self) {
        // Release: pairs with the acquire in `read`, so that a later search sees the room.
        self.0.add(NEXT_VERSION, Release);
    }

    /// Voids all refusals, and lets `clear` remove, by a release, what they rested on. No refusal
    /// stands or is stored meanwhile.
    #[inline(always)]
    pub(crate) fn withdraw<T>(self, clear: impl FnOnce() -> T) -> T {
        // Relaxed: the release in `clear` publishes it.
        self.0.add(1, Relaxed);
        let result = clear();
        // Release: pairs with the acquire in `read`, so that a later search sees the room.
        self.0.add(NEXT_VERSION - 1, Release);
        result
    }
}
