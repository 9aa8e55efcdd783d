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
        let peers = group.matching(self.layout().descriptor(slab).get());
        if group.ballot(descriptor.class().is_none()) != 0 {
            return self.release_with_runs(group, address);
        }
        self.release_chunks(group, peers, true, slab, offset, descriptor);
    }

    /// Serves a group in which some lane's address is null, a run, or not a chunk of this heap.
    #[inline(never)]
    fn release_with_runs(self, group: impl Group, address: usize) {
        let (slab, offset, descriptor) = self.describe(address);
        if offset == 0 && descriptor.run_slabs() != 0 {
            self.release_run(slab, descriptor.run_slabs());
        } else if descriptor.class().is_none() && address != 0 && self.layout().base() != 0 {
            self.metadata.control(Control::ForeignFrees).count(1);
        }
        let has_class = descriptor.class().is_some();
        let peers =
            group.matching(if has_class { self.layout().descriptor(slab).get() } else { 0 });
        self.release_chunks(group, peers, has_class, slab, offset, descriptor);
    }

    /// Frees the chunk of each lane whose slab `has_class`. Its `peers` are the lanes with that slab.
    #[inline(always)]
    fn release_chunks(
        self,
        group: impl Group,
        peers: u32,
        has_class: bool,
        slab: u32,
        offset: u32,
        descriptor: Descriptor,
    ) {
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
