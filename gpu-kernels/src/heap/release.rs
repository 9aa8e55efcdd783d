//! `free`: lanes whose chunks lie in the same slab share one update of its count.
//!
//! As in `allocate`, the usual call keeps no value live across another.

use core::sync::atomic::Ordering::Release;

use super::RawHeap;
use crate::layout::metadata::Control;
use crate::layout::slab::{Descriptor, State};
use crate::platform::Platform;
use crate::sync::group::Group;

impl<P: Platform> RawHeap<P> {
    /// Frees the chunk at `address`, if there is one.
    #[inline(always)]
    pub(super) fn release(self, group: impl Group, address: usize) {
        let (slab, offset, descriptor) = self.describe(address);
        // Before the descriptor is needed, so that its load has time to arrive.
        let peers = self.slab_peers(group, address);
        if group.ballot(descriptor.class().is_none() & (address != 0)) != 0 {
            return self.release_with_runs(group, address);
        }
        self.release_chunks(group, peers, slab, offset, descriptor);
    }

    /// The lanes whose address lies in the same slab of the same heap as the caller's, or in none.
    #[inline(always)]
    fn slab_peers(self, group: impl Group, address: usize) -> u32 {
        let place = self.layout().locate(address);
        group.matching(place.map_or(0, |(slab, _)| self.layout().descriptor(slab).get()))
    }

    /// Serves a group in which some lane's address is a run, or not a chunk of this heap.
    #[inline(never)]
    fn release_with_runs(self, group: impl Group, address: usize) {
        let (slab, offset, descriptor) = self.describe(address);
        if offset == 0 && descriptor.run_slabs() != 0 {
            self.release_run(slab, descriptor.run_slabs());
        } else if descriptor.class().is_none() && address != 0 && self.layout().base() != 0 {
            self.metadata.control(Control::ForeignFrees).count(1);
        }
        self.release_chunks(group, self.slab_peers(group, address), slab, offset, descriptor);
    }

    /// Frees the chunk of each lane whose slab has a class.
    #[inline(always)]
    fn release_chunks(
        self,
        group: impl Group,
        peers: u32,
        slab: u32,
        offset: u32,
        descriptor: Descriptor,
    ) {
        let has_class = descriptor.class().is_some();
        let shape = descriptor.shape();

        self.metadata.bitmap(slab, shape).free(
            group,
            peers,
            has_class,
            descriptor.chunk_index(offset),
        );
        // Puts every peer's toggling before the leader's release.
        group.sync();

        let (mut after, mut matters) = (State(0), false);
        if has_class && group.before(peers) == 0 {
            let freed = peers.count_ones();
            // Release: pairs with the acquires in `reserve`, whose lanes then find the bits
            // free, and in `retire`, after which the bitmap's memory may be anybody's.
            let before = State(self.metadata.state(slab).sub(freed.into(), Release));
            (after, matters) = (before.less(freed), before.drop_matters(freed, shape));
        }
        if group.ballot(matters) != 0 {
            return self.finish_release(group, slab, after, matters);
        }
        group.sync();
    }

    /// Goes on from a call in which the drop of some slab's count `matters`.
    #[inline(never)]
    fn finish_release(self, group: impl Group, slab: u32, state: State, matters: bool) {
        if matters {
            self.metadata.slab(slab).settle(state);
        }
        group.sync();
    }
}
