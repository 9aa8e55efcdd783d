//! The byte by which the host takes unused slabs away while kernels may be running.
//!
//! The host cannot update the device's words atomically, and a kernel of its own would have to be
//! loaded, which waits for the program's kernels and holds up its launches. But it can store one
//! byte. So it marks the [`State`](super::slab::State) of each slab that it wants, reads the states
//! again, and unmaps the slabs that still have its mark and no claim.
//!
//! No thread touches a slab's memory before an addition to that word has shown its claim, and has
//! found no mark. The mark and the claim are ordered by being on one word: either the host sees the
//! claim, or the thread sees the mark.
//!
//! A draw from a slot changes no state. So before it marks, the host also
//! [recalls](super::slot::Lease::RECALL) the leases, and after the states it reads the slots again. A
//! slab has no claim if recalled leases hold all that it counts. A lane with a ticket of such a lease
//! gives it back, and leaves a marked slab's bitmap alone.

/// | Bits | Field | Cleared by |
/// |---|---|---|
/// | 0 | lost: the contents may be gone, so no chunk is handed out | the next holder that opens it |
/// | 1 | closed: the memory may be gone, so the next holder makes the slab absent | a grant |
/// | 2 to 7 | the low bits of the host's last exchange before the mark | a grant |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark(pub u8);

impl Mark {
    /// The slab is as kernels left it.
    pub const NONE: Self = Self(0);
    /// The slab has memory, with any contents.
    pub const LOST: Self = Self(1);
    const CLOSED: u8 = 2;

    /// What the host stores, having last answered `exchange`.
    #[inline(always)]
    pub fn closed_after(exchange: u32) -> Self {
        Self((exchange as u8) << 2 | Self::CLOSED | Self::LOST.0)
    }

    /// Whether the slab's contents may be gone.
    #[inline(always)]
    pub fn is_lost(self) -> bool {
        self.0 & Self::LOST.0 != 0
    }

    /// Whether the slab's memory may be gone.
    #[inline(always)]
    pub fn is_closed(self) -> bool {
        self.0 & Self::CLOSED != 0
    }

    /// Whether the grant of `exchange` may be older than this mark, and so says nothing about the
    /// slab. A mark from 64 exchanges ago passes for a new one, which costs one more exchange.
    #[inline(always)]
    pub(crate) fn outdates(self, exchange: u32) -> bool {
        self.0 | Self::LOST.0 == Self::closed_after(exchange).0
    }
}
