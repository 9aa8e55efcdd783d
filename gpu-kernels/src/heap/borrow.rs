//! The last resort of a request that its own class has refused: a free chunk of a larger class.

use core::sync::atomic::Ordering::Relaxed;

use super::RawHeap;
use super::slot::Slot;
use crate::layout::class::Class;
use crate::layout::metadata::Control;
use crate::platform::Platform;
use crate::sync::group::{Group, Solo};

impl<P: Platform> RawHeap<P> {
    /// Goes on from a call in which some lane was `refused` that many bytes. The others pass 0, and
    /// keep their `address`.
    #[inline(never)]
    pub(super) fn borrow_or_fail(
        group: impl Group,
        slot: Slot<P>,
        refused: u32,
        mut address: usize,
    ) -> usize {
        let heap = Self { metadata: slot.metadata };
        // A checked heap tries its quarantine instead, and a chunk that shrinks would gain nothing.
        if refused != 0 && !heap.layout().is_checked() && !heap.layout().is_optional() {
            address = heap.borrow(slot.class(), refused);
        }
        let fails = (refused != 0) & (address == 0);
        let peers = group.matching(if fails { slot.address().get() } else { 0 });
        if fails && group.before(peers) == 0 {
            heap.record_failure(refused as usize, peers.count_ones());
        }
        address
    }

    /// A chunk of the smallest class above `own` that has a listed slab and aligns `size`, or 0.
    #[inline(always)]
    fn borrow(self, own: Class, size: u32) -> usize {
        // Relaxed: a hint.
        let largest = self.metadata.control(Control::LargestClass).load(Relaxed) as u32;
        let mut class = own;
        while class.0 < largest {
            class = Class(P::opaque(class.0 + 1));
            if class.chunk_bytes().trailing_zeros() < size.trailing_zeros()
                || self.metadata.list(class).len() == 0
            {
                continue;
            }
            let shape = self.metadata.shape(class);
            let ticket = self.metadata.recycle(class, shape, 1);
            if ticket.has_chunks() {
                let bitmap = self.metadata.bitmap(ticket.last_slab(), shape);
                let start = P::entropy() % (1 << 20);
                let index = bitmap.claim_together(Solo, 1, true, ticket.polarity(), start);
                return self.chunk_address(class, ticket.last_slab(), index);
            }
        }
        0
    }
}
