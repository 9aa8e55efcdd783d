//! `malloc`: lanes that want the same class of the same heap draw their tickets together.
//!
//! The usual call is one atomic on a slot, and the address follows by arithmetic. It leaves for
//! anything else only by a call that it returns from at once. With no value live across a call, it
//! has few registers to save. On a GPU each one goes through memory, and slows the call.
//!
//! A ticket past the lease's end owns nothing. The lane that drew the first is the slot's *fetcher*,
//! and installs the next lease. The others go to a further slot, or wait for a bounded time and draw
//! again. If that runs out, or the slot is dry, they reserve chunks for themselves.

use super::RawHeap;
use super::fetch::Outcome;
use super::slot::Slot;
use crate::layout::class::Class;
use crate::layout::metadata::{Entry, Header};
use crate::layout::slot::{Divisor, Lease};
use crate::platform::Platform;
use crate::sync::group::Group;

impl<P: Platform> RawHeap<P> {
    /// The address of a new chunk, or 0.
    #[inline(always)]
    pub(super) fn allocate(self, group: impl Group, size: usize) -> usize {
        let wanted = Class::of(size, self.layout().slab_shift());
        if group.ballot(wanted.is_none()) != 0 {
            return self.allocate_with_runs(group, size);
        }
        let (class, row) = (wanted.unwrap_or(Class(0)), self.metadata.row());
        let divisor = self.divisor(class, row);
        let slot = self.metadata.slot(class, row, 0);
        let ticket = Self::draw(group, group.matching(slot.address().get()), slot, true);
        let is_usable = ticket.has_chunks() & !ticket.is_recalled();
        if group.ballot(!is_usable | ticket.is_recycled()) != 0 {
            if group.ballot(!is_usable) != 0 {
                return self.allocate_slowly(group, size as u32, row, ticket);
            }
            return self.redeem(group, class, divisor, ticket);
        }
        // Passes each leader's acquire on to its peers.
        group.sync();
        let (slab, index) = divisor.locate(ticket);
        self.chunk_address(class, slab, index)
    }

    /// Serves a group in which some lane's size has no class.
    #[inline(never)]
    fn allocate_with_runs(self, group: impl Group, size: usize) -> usize {
        let wanted = Class::of(size, self.layout().slab_shift());
        let mut address = 0;
        if group.ballot(wanted.is_some()) != 0 {
            let row = self.metadata.row();
            let slot = self.metadata.slot(wanted.unwrap_or(Class(0)), row, 0);
            let peers = group.matching(wanted.map_or(0, |_| slot.address().get()));
            let ticket = Self::draw(group, peers, slot, wanted.is_some());
            address = self.allocate_slowly(group, wanted.map_or(0, |_| size as u32), row, ticket);
        }
        if wanted.is_none() {
            address = self.allocate_run(size);
        }
        group.sync();
        address
    }

    /// Goes on from a draw in which some lane's ticket is not usable. Lanes that pass size 0 only keep
    /// the others company.
    #[inline(never)]
    fn allocate_slowly(self, group: impl Group, size: u32, row: u32, mut ticket: Lease) -> usize {
        let wanted = Class::of(size as usize, self.layout().slab_shift());
        let mut slot = self.metadata.slot(wanted.unwrap_or(Class(0)), row, 0);
        let mut waits = wanted.is_some();
        let mut peers = group.matching(if waits { slot.address().get() } else { 0 });
        // A turn fails a lane only if other groups took the chunks, or its fetcher was too slow.
        loop {
            // Passes each leader's acquire on to its peers.
            group.sync();
            let is_past_end = waits && !ticket.has_chunks();
            if waits && ticket.has_chunks() {
                waits = ticket.is_recalled();
                if waits {
                    Self::surrender(slot, ticket);
                }
            }
            peers &= group.ballot(is_past_end);
            if !is_past_end {
                peers = 1 << group.lane();
            }
            let acts = is_past_end && (ticket.elects_fetcher() || ticket.is_dry());
            let acting = group.ballot(acts && group.before(peers) == 0);
            let mut is_alone = false;
            if acting != 0 {
                let found = self.find_chunks(group, peers, slot, ticket, acting, size);
                if acting & peers != 0 {
                    ticket =
                        if found.has_chunks() { found.after(group.rank(peers)) } else { found };
                    waits = !ticket.has_chunks() && found != Outcome::REFUSAL;
                }
            }
            if is_past_end && acting & peers == 0 {
                slot.bound_waiting(ticket);
                let further = slot.further(ticket.hops());
                is_alone = further.level() == slot.level() && !slot.await_lease(ticket);
                slot = further;
            }
            if group.ballot(waits) == 0 {
                break;
            }
            peers = group.matching(if waits {
                slot.address().get() | usize::from(is_alone)
            } else {
                0
            });
            let drawn = Self::draw(group, peers, slot, waits && !is_alone);
            if waits {
                ticket = if is_alone { Lease::DRY.after(1) } else { drawn };
            }
        }
        let divisor = if size == 0 { Divisor(0) } else { self.divisor(slot.class(), slot.row()) };
        self.redeem(group, slot.class(), divisor, ticket)
    }

    /// Each of the `acting` lanes finds chunks for its `peers`, and gives them an [`Outcome`]. One
    /// whose `ticket` made it the fetcher leaves a lease for the slot, or leaves it vacant.
    #[inline(always)]
    fn find_chunks(
        self,
        group: impl Group,
        peers: u32,
        slot: Slot<P>,
        ticket: Lease,
        acting: u32,
        size: u32,
    ) -> Lease {
        let (class, gate) = (slot.class(), self.metadata.gate());
        let acts = acting >> group.lane() & 1 != 0;
        let is_fetcher = acts && ticket.elects_fetcher();
        let leases = is_fetcher && (!ticket.is_dry() || gate.try_open(class)) && gate.enter();
        let mut found = Outcome::NOTHING;
        if leases {
            found = slot.fetch(self.divisor(class, slot.row()).shape());
        } else if acts {
            found = self.metadata.reserve_hinted(class, peers.count_ones());
        }
        found = Lease(group.shuffle_wide(found.0, peers.trailing_zeros()));

        let is_fresh = found.has_chunks() && !found.is_recycled();
        let mut is_open = true;
        if group.ballot(is_fresh) != 0 {
            let divisor = if is_fresh { self.divisor(class, slot.row()) } else { Divisor(0) };
            is_open = self.metadata.open_lease(group, peers, class, divisor.shape(), found);
        }
        if is_fetcher && found.has_chunks() && is_open {
            let rest = found.after(peers.count_ones().min(found.chunks()));
            slot.install(if leases { rest } else { Lease::DRY });
        }
        if is_fetcher && is_fresh {
            let capacity = self.divisor(class, slot.row()).shape().capacity;
            self.metadata.count_in_use(found.chunks() / capacity.max(1));
            self.metadata.header(class, Header::Allocations).count(found.chunks().into());
            if !is_open {
                self.metadata.give_back(class, found, found.chunks());
                slot.install(Lease::VACANT);
                found = Outcome::AGAIN;
            }
        }
        if leases {
            gate.leave();
        }
        // Only now may a lane search: it could wait for its own companions to leave the gate.
        group.sync();
        if acts && !found.has_chunks() && found != Outcome::AGAIN {
            found = self.find_room_or_refuse(class, peers.count_ones(), found == Outcome::CRAMPED);
            if is_fetcher {
                slot.install(if found == Outcome::AGAIN { Lease::VACANT } else { Lease::DRY });
            }
            if found == Outcome::REFUSAL {
                self.record_failure(size as usize, peers.count_ones());
            }
        }
        Lease(group.shuffle_wide(found.0, peers.trailing_zeros()))
    }

    /// Gives back a ticket of a lease that the host has recalled, and the rest of the lease too.
    #[inline(never)]
    fn surrender(slot: Slot<P>, ticket: Lease) {
        if slot.peek().is_recalled() {
            slot.metadata.gate().revoke(slot);
        }
        slot.metadata.give_back(slot.class(), ticket, 1);
    }

    /// Draws consecutive tickets for `peers` if they `want` them, and returns the caller's.
    #[inline(always)]
    fn draw(group: impl Group, peers: u32, slot: Slot<P>, want: bool) -> Lease {
        let leads = want && group.before(peers) == 0;
        let first = if leads { slot.draw(peers.count_ones()) } else { Lease::VACANT };
        Lease(group.shuffle_wide(first.0, peers.trailing_zeros())).after(group.rank(peers))
    }

    /// The chunk that the caller's ticket stands for, or 0, with the group in sync.
    #[inline(never)]
    fn redeem(self, group: impl Group, class: Class, divisor: Divisor, ticket: Lease) -> usize {
        // Passes each leader's acquire on to its peers.
        group.sync();
        let searches = ticket.has_chunks() && ticket.is_recycled();
        let (mut slab, mut index) = (ticket.last_slab(), 0);
        if group.ballot(searches) != 0 {
            let heap_and_slab = self.layout().entry(slab, Entry::State).get();
            let peers = group.matching(if searches { heap_and_slab } else { 0 });
            // Consecutive tickets start in consecutive words.
            let start = group.shuffle(ticket.chunks(), (peers | 1).ilog2());
            let bitmap = self.metadata.bitmap(slab, divisor.shape());
            index = bitmap.claim(group, peers, searches, ticket.polarity(), start);
            group.sync();
        }
        if !ticket.has_chunks() {
            return 0;
        }
        if !searches {
            (slab, index) = divisor.locate(ticket);
        }
        self.chunk_address(class, slab, index)
    }

    #[inline(always)]
    fn divisor(self, class: Class, row: u32) -> Divisor {
        Divisor(self.metadata.word(self.layout().divisor(class, row)).load_settled())
    }

    #[inline(always)]
    fn chunk_address(self, class: Class, slab: u32, index: u32) -> usize {
        self.layout().slab_start(slab) + (index * class.chunk_bytes()) as usize
    }
}
