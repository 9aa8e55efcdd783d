//! `malloc`: lanes that want the same class of the same heap draw their tickets together.
//!
//! The usual call is one atomic on a slot, and the address follows by arithmetic. It leaves for
//! anything else only by a call that it returns from at once. With no value live across a call, it
//! has few registers to save. On a GPU each one goes through memory, and slows the call.
//!
//! A ticket past the lease's end owns nothing. The lane that drew the first is the slot's *fetcher*,
//! and installs the next lease. The others go to a further slot, or wait for a bounded time and draw
//! again, in another row if that offers chunks sooner. If the time runs out, or the slot is dry, they
//! reserve chunks for themselves.
//!
//! Thousands of groups wait for each one that fetches, so their code is kept apart from its.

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
        let divisor = self.metadata.divisor(class, row);
        let slot = self.metadata.slot(class, row, 0);
        let ticket = Self::draw(group, group.matching(slot.address().get()), slot, true);
        if group.ballot(!ticket.is_usable() | ticket.is_recycled()) != 0 {
            return Self::redeem(group, slot, size as u32, ticket);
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
            let (size, ticket) = wanted.map_or((0, Outcome::REFUSAL), |_| (size as u32, ticket));
            address = Self::redeem(group, slot, size, ticket);
        }
        if wanted.is_none() {
            address = self.allocate_run(size);
        }
        group.sync();
        address
    }

    /// Turns any ticket into a chunk, or 0, and leaves the group in sync. Lanes that pass a refusal
    /// and size 0 only keep the others company.
    #[inline(never)]
    fn redeem(group: impl Group, mut slot: Slot<P>, size: u32, mut ticket: Lease) -> usize {
        let waits = |ticket: Lease| !ticket.is_usable() & (ticket != Outcome::REFUSAL);
        // A turn fails a lane only if other groups took the chunks, or its fetcher was too slow.
        while group.ballot(waits(ticket)) != 0 {
            slot.bound_waiting(ticket);
            if ticket.is_dry()
                && !ticket.elects_fetcher()
                && (Self { metadata: slot.metadata }).is_exhausted(slot.class())
            {
                ticket = Outcome::REFUSAL;
            }
            let must_act = ticket.has_chunks() | ticket.elects_fetcher() | ticket.is_dry();
            if group.ballot(waits(ticket) & must_act) != 0 {
                ticket = Self::act_on(group, slot, ticket);
            }
            if waits(ticket) && ticket != Outcome::AGAIN {
                let further = slot.onward(ticket);
                if further.level() != slot.level() {
                    slot = further;
                } else if let Some(ready) = slot.await_lease(ticket) {
                    slot = ready;
                } else {
                    ticket = Outcome::TIMEOUT;
                }
            }
            let draws = waits(ticket) & (ticket != Outcome::TIMEOUT);
            let peers = group.matching(if draws { slot.address().get() } else { 0 });
            let drawn = Self::draw(group, peers, slot, draws);
            if draws {
                ticket = drawn;
            }
        }
        // Passes each leader's acquire on to its peers.
        group.sync();

        let (heap, class) = (Self { metadata: slot.metadata }, slot.class());
        let (mut slab, mut index) = (ticket.last_slab(), None);
        if ticket.has_chunks() {
            let divisor = slot.divisor();
            if ticket.is_recycled() {
                let bitmap = heap.metadata.bitmap(slab, divisor.shape());
                index = bitmap.claim_alone(ticket.polarity(), ticket.chunks());
            } else {
                let place = divisor.locate(ticket);
                (slab, index) = (place.0, Some(place.1));
            }
        }
        let mut address = index.map_or(0, |index| heap.chunk_address(class, slab, index));
        if group.ballot(index.is_none() & (size != 0)) != 0 {
            if group.ballot(ticket.has_chunks() & index.is_none()) != 0 {
                address = Self::claim_together(group, slot, ticket, address);
            }
            let refused = if address == 0 { size } else { 0 };
            if group.ballot(refused != 0) != 0 {
                address = Self::borrow_or_fail(group, slot, refused, address);
            }
        }
        group.sync();
        address
    }

    /// Goes on from a call in which some lane with a recycled ticket has no `address` yet.
    #[inline(never)]
    fn claim_together(group: impl Group, slot: Slot<P>, ticket: Lease, address: usize) -> usize {
        let (heap, slab) = (Self { metadata: slot.metadata }, ticket.last_slab());
        let shares = ticket.has_chunks() & ticket.is_recycled();
        let peers =
            group.matching(if shares { heap.layout().entry(slab, Entry::State).get() } else { 0 });
        let start = group.shuffle(ticket.chunks(), peers.trailing_zeros());
        let bitmap =
            heap.metadata.bitmap(slab, if shares { slot.divisor() } else { Divisor(0) }.shape());
        let needs = shares & (address == 0);
        let index = bitmap.claim_together(group, peers, needs, ticket.polarity(), start);
        if needs { heap.chunk_address(slot.class(), slab, index) } else { address }
    }

    /// Does what the lanes' tickets ask of them besides waiting. A lane whose ticket is dealt with
    /// gets a usable one or an [`Outcome`], and any other keeps its own.
    #[inline(never)]
    fn act_on(group: impl Group, slot: Slot<P>, mut ticket: Lease) -> Lease {
        let is_past_end = !ticket.has_chunks() & (ticket != Outcome::REFUSAL);
        if group.ballot(ticket.has_chunks() & ticket.is_recalled()) != 0 {
            // Passes each leader's acquire on to its peers.
            group.sync();
            if ticket.has_chunks() & ticket.is_recalled() {
                slot.metadata.gate().surrender(slot, ticket);
                ticket = Outcome::AGAIN;
            }
        }
        // These drew together, or gave up together.
        let key = slot.address().get() | usize::from(ticket == Outcome::TIMEOUT);
        let peers = group.matching(if is_past_end { key } else { 0 });
        let acts =
            is_past_end & (group.before(peers) == 0) & (ticket.elects_fetcher() | ticket.is_dry());
        let is_served = group.ballot(acts) & peers != 0;

        let (heap, class) = (Self { metadata: slot.metadata }, slot.class());
        let is_fetcher = acts & ticket.elects_fetcher();
        let divisor = if is_fetcher { slot.divisor() } else { Divisor(0) };
        let mut found = Outcome::CLOSED;
        if is_fetcher && (!ticket.is_dry() || heap.metadata.gate().try_open(class)) {
            found = slot.fetch(divisor);
        }
        let is_in_gate = found != Outcome::CLOSED;
        if acts && !is_in_gate {
            found = heap.metadata.reserve_hinted(class, peers.count_ones());
        }

        let is_fresh = found.has_chunks() & !found.is_recycled();
        let thwarted =
            heap.metadata.open_leases(group, group.ballot(is_fresh), class, divisor, found);
        let is_open = thwarted >> group.lane() & 1 == 0;
        if is_fetcher && found.has_chunks() && is_open {
            let rest = found.after(peers.count_ones().min(found.chunks()));
            slot.install(if is_in_gate { rest } else { Lease::DRY });
        }
        if is_fresh {
            heap.metadata.count_in_use(divisor.slabs_of(found));
            heap.metadata.header(class, Header::Allocations).count(found.chunks().into());
            if !is_open {
                heap.metadata.give_back(class, found, found.chunks());
                slot.install(Lease::VACANT);
                found = Outcome::AGAIN;
            }
        }
        if is_in_gate {
            heap.metadata.gate().leave();
        }
        // Only now may a lane search: it could wait for its own companions to leave the gate.
        group.sync();
        if acts && !found.has_chunks() && found != Outcome::AGAIN {
            found =
                heap.find_room_or_refuse(class, peers.count_ones(), Outcome::pool_wanted(found));
            if is_fetcher {
                slot.install(if found == Outcome::AGAIN { Lease::VACANT } else { Lease::DRY });
            }
        }
        found = Lease(group.shuffle_wide(found.0, peers.trailing_zeros()));
        if is_served && !ticket.is_dry() && found.has_chunks() && !found.has_short_queue() {
            slot.tidy_overflow(group.rank(peers), found.is_recycled());
        }
        match found.chunks() {
            _ if !is_served => ticket,
            0 => found,
            chunks if group.rank(peers) < chunks => found.after(group.rank(peers)),
            _ => Outcome::AGAIN,
        }
    }

    /// Draws consecutive tickets for `peers` if they `want` them, and returns the caller's.
    #[inline(always)]
    fn draw(group: impl Group, peers: u32, slot: Slot<P>, want: bool) -> Lease {
        let leads = want && group.before(peers) == 0;
        let first = if leads { slot.draw(peers.count_ones()) } else { Lease::VACANT };
        Lease(group.shuffle_wide(first.0, peers.trailing_zeros())).after(group.rank(peers))
    }

    #[inline(always)]
    pub(super) fn chunk_address(self, class: Class, slab: u32, index: u32) -> usize {
        self.layout().slab_start(slab) + (index * class.chunk_bytes()) as usize
    }
}
