//! Keeping a slot supplied with slabs.
//!
//! Thousands of groups can need a new slab at once. If each opened one they would pin the heap,
//! and if all waited for one they would crawl. So a slot is a counter, from which every lane draws
//! a ticket, and a slab's worth of tickets is a batch. The lane that draws a batch's first ticket
//! fetches a slab and delivers it through the slot's ring, where the rest of the batch reads it.
//! Slabs are thus opened in parallel, only as many as the tickets fill, and nobody has to find a
//! slab full to learn of the next.
//!
//! If a slab runs out early, or its fetcher stalls, the batch is abandoned: the counter jumps to
//! the next one, and the lanes share another slab or draw again. Slots and rings are hints, and all
//! access is relaxed.

use core::sync::atomic::Ordering::Relaxed;

use super::RawHeap;
use super::slab::Reservation;
use crate::layout::class::{Class, Shape};
use crate::layout::metadata::Control;
use crate::layout::slab::{Role, State};
use crate::layout::slot::{Batching, Delivery, Offer, Ticket};
use crate::platform::Platform;
use crate::sync::group::Group;
use crate::sync::word::Word;

/// From this turn on, a group whose batch found no room searches by itself.
const TURNS_BEFORE_SEARCHING: u32 = 2;

/// What came of a leader's tickets: a reservation for some of its lanes, a refusal, or neither.
#[derive(Clone, Copy)]
pub(super) struct Redeemed(pub(super) Reservation);

impl Redeemed {
    /// The lanes must draw again.
    pub(super) const AGAIN: Self = Self(Reservation::NONE);
    pub(super) const REFUSAL: Self = Self(Reservation::NONE.starting_at(1));

    #[inline(always)]
    fn is_again(self) -> bool {
        self.0 == Self::AGAIN.0
    }

    #[inline(always)]
    pub(super) fn is_refusal(self) -> bool {
        self.0 == Self::REFUSAL.0
    }

    #[inline(always)]
    pub(super) fn reservation(self) -> Reservation {
        self.0
    }

    /// What lane `leader` holds.
    #[inline(always)]
    pub(super) fn shared_by(self, group: impl Group, leader: u32) -> Self {
        Self(self.0.shared_by(group, leader))
    }
}

impl<P: Platform> RawHeap<P> {
    /// Draws `count` consecutive tickets from this thread's slot, and returns the first.
    #[inline(always)]
    pub(super) fn draw(self, class: Class, count: u32) -> Ticket {
        Ticket(self.slot(class).add(count.into(), Relaxed) as u32)
    }

    #[inline(always)]
    pub(super) fn batching(self, class: Class) -> Batching {
        // Relaxed: constant.
        Batching(self.metadata.word(self.layout().batching(class, self.row())).load(Relaxed))
    }

    /// The offer delivered to `batch`, or `Nothing` if it is late or was overwritten.
    #[inline(always)]
    pub(super) fn await_delivery(self, class: Class, batch: u32) -> Offer {
        let entry = self.ring(class, batch);
        let mut attempt = 0;
        loop {
            match Delivery(entry.load(Relaxed)).offer_to(batch) {
                Some(offer) => return offer,
                None if attempt == P::REFILL_PATIENCE => return Offer::Nothing,
                None => P::pause(attempt),
            }
            attempt = P::opaque(attempt + 1);
        }
    }

    /// Reserves for the `wanted` tickets that begin `batch`, and delivers the slab to the rest.
    #[inline(never)]
    pub(super) fn fetch_for_batch(
        self,
        class: Class,
        shape: Shape,
        batch: u32,
        wanted: u32,
    ) -> Redeemed {
        let mut redeemed = Redeemed(self.follow_hints(class, shape, wanted, true));
        if redeemed.0.is_none() {
            redeemed = self.find_room_or_refuse(class, wanted);
        }
        let reservation = redeemed.0;
        if redeemed.is_again() {
            self.abandon(class, batch);
            return redeemed;
        }
        let offer =
            if reservation.is_none() { Offer::Exhausted } else { Offer::Slab(reservation.slab()) };
        self.ring(class, batch).store(Delivery::new(offer, batch).0);
        if reservation.ends_offer() {
            self.deactivate(reservation.slab());
        }
        redeemed
    }

    /// Reserves for `wanted` tickets from `first`, which does not begin its batch.
    #[inline(never)]
    pub(super) fn redeem(
        self,
        class: Class,
        batching: Batching,
        first: Ticket,
        wanted: u32,
        turn: u32,
    ) -> Redeemed {
        let (batch, _) = batching.split(first);
        let reservation = match self.await_delivery(class, batch) {
            Offer::Slab(slab) => {
                let before = self.add_reservation(slab, wanted);
                return self.conclude(class, batching, first, wanted, slab, before);
            }
            // The fetcher's refusal may be older than this call, so it is not ours.
            Offer::Exhausted if self.refusal_stands(class, 1) => return Redeemed::REFUSAL,
            Offer::Exhausted if turn >= TURNS_BEFORE_SEARCHING => {
                let redeemed = self.find_room_or_refuse(class, wanted);
                if !redeemed.0.is_none() {
                    self.deactivate(redeemed.0.slab());
                }
                return redeemed;
            }
            Offer::Exhausted => Reservation::NONE,
            // The batch's slab may be open, with nobody else coming to fill it.
            Offer::Nothing => self.share_any_slab(class, wanted),
        };
        self.abandon(class, batch);
        Redeemed(reservation)
    }

    /// Having added `wanted` tickets from `first` to their batch's slab, keeps those that fit.
    #[inline(never)]
    pub(super) fn conclude(
        self,
        class: Class,
        batching: Batching,
        first: Ticket,
        wanted: u32,
        slab: u32,
        before: State,
    ) -> Redeemed {
        let (batch, position) = batching.split(first);
        if self.keep_whole(slab, class, batching.shape(), before, wanted) {
            return Redeemed(Reservation::whole(slab, before, wanted));
        }
        let reservation = self.keep_what_fits(slab, class, before, wanted);
        // The tickets that are left would find no room, or no bits to try.
        self.abandon(class, batch);
        if before.has(State::ACTIVE) {
            self.deactivate(slab);
        }
        if !reservation.is_none() {
            return Redeemed(reservation);
        }
        let shared = self.share_listed(class, first, wanted);
        if shared.is_none() { Redeemed::AGAIN } else { Redeemed(shared.starting_at(position)) }
    }

    /// Reserves from a listed slab that `ticket` picks, and leaves it listed.
    ///
    /// Where slabs have little room, most of a batch finds none. Drawing again, those groups would
    /// be served one fetch at a time. This way they spread over all the room there is.
    #[inline(never)]
    fn share_listed(self, class: Class, ticket: Ticket, wanted: u32) -> Reservation {
        (self.metadata.roomy(class).pick(ticket.0))
            .map_or(Reservation::NONE, |slab| self.share(slab, class, wanted))
    }

    /// Makes sure that the next ticket belongs to a later batch.
    #[inline(never)]
    fn abandon(self, class: Class, batch: u32) {
        let batching = self.batching(class);
        let drawn = self.slot(class).load(Relaxed);
        let (current, position) = batching.split(Ticket(drawn as u32));
        if current == batch && position != 0 {
            self.slot(class).raise_to(drawn + u64::from(batching.shape().capacity - position));
        }
    }

    /// Reserves from a listed slab of the class, or else opens one from the cache or the pool.
    /// The slab is marked active.
    ///
    /// A slab is listed as soon as its chunks begin to be freed, and is slow to allocate from then.
    /// So a class may let listed slabs `rest`: one for each slot, and as many more as the pool has
    /// above half the heap.
    #[inline(always)]
    pub(super) fn follow_hints(
        self,
        class: Class,
        shape: Shape,
        wanted: u32,
        rest: bool,
    ) -> Reservation {
        let (roomy, pool) = (self.metadata.roomy(class), self.metadata.pool());
        // Read together, so that the loads overlap.
        let (listed, pooled, cached) = (roomy.len(), pool.len(), self.metadata.cache_may_hold());
        let may_rest = self.layout().slot_rows() + pooled.saturating_sub(self.extent() / 2);
        if listed > if rest { may_rest } else { 0 } {
            let reservation = self.adopt_listed(class, wanted);
            if !reservation.is_none() {
                return reservation;
            }
        }
        // A turn fails if the host has closed its slab, which then leaves the cache or the pool.
        loop {
            let mut slab = if cached { self.metadata.take_cached() } else { None };
            if slab.is_some() {
                self.metadata.control(Control::CacheHits).count(1);
            } else if pooled != 0 {
                slab = pool.take(1);
            }
            let Some(slab) = slab else { return Reservation::NONE };
            let reservation = self.open(slab, class, shape, wanted);
            if !reservation.is_none() || !self.observe(slab, 0).is(Role::Absent) {
                return reservation;
            }
        }
    }

    #[inline(never)]
    fn adopt_listed(self, class: Class, wanted: u32) -> Reservation {
        // Each turn removes a hint, and only a free adds one.
        while let Some(slab) = self.metadata.roomy(class).take(1) {
            let reservation = self.adopt(slab, class, wanted);
            if !reservation.is_none() {
                return reservation;
            }
        }
        Reservation::NONE
    }

    #[inline(always)]
    fn slot(self, class: Class) -> Word<P> {
        self.metadata.word(self.layout().slot(class, self.row()))
    }

    #[inline(always)]
    fn ring(self, class: Class, batch: u32) -> Word<P> {
        self.metadata.word(self.layout().ring(class, self.row(), batch))
    }

    /// Which of each class's slots this thread uses.
    #[inline(always)]
    fn row(self) -> u32 {
        P::opaque(P::processor() & (self.layout().slot_rows() - 1))
    }
}
