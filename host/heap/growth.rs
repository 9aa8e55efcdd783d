//! The host's side of growth. The device crate's `supply::growth` describes the exchanges.
//!
//! A heap starts with at most 16 MiB, or, with a limit above about 60 GiB, its metadata and 8 MiB.
//! The constants below set its steps, of which the smallest is 64 MiB if the limit is above 4 GiB.
//! A step takes at most half of the card's free memory, unless a request needs more. On a full
//! card, a request that cannot fit commits nothing, and each later one asks again. After a timeout,
//! requests get null at once until the host has answered.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, RwLock, TryLockError,
        atomic::{
            AtomicBool, AtomicU64,
            Ordering::{Relaxed, Release},
        },
    },
    time::{Duration, Instant},
};

use warpslab_device::internals::{
    growth::{GRANT_OFFSET, Grant, Progress, REQUEST_OFFSETS, Request, WISH_OFFSET},
    metadata::{Control, Layout},
};

use super::{granules::Granules, image::Image};
use crate::{driver::Device, error::Result, memory::shared_page::SharedPage};

/// A heap doubles, by at least this.
const SMALLEST_STEP_BYTES: u64 = 16 << 20;
/// And by at least this many slabs for each slot of a class. Slots that share slabs are slow.
const SLABS_PER_SLOT: u64 = 2;
/// Past this it grows by this, or by a thirty-second.
const DOUBLING_ENDS_BYTES: u64 = 64 << 20;
/// Past this it grows by an eighth, since a search before a step takes ever longer.
const LARGE_HEAP_BYTES: u64 = 3 << 30;
/// A step is cut short after this, so that kernels hear from the host well within their timeout.
const LONGEST_STEP: Duration = Duration::from_millis(50);

/// Growth leaves this much of the device free, for the driver to load the program's next kernel.
const HEADROOM_BYTES: u64 = 32 << 20;

/// What a growing heap shares with the [service](super::service) threads.
#[derive(Debug)]
pub(super) struct Growth {
    pub device: Device,
    pub layout: Layout,
    pub mailbox: Arc<SharedPage>,
    image: Arc<Image>,
    /// Held across driver calls, and by whoever may write a grant.
    pub granules: Mutex<Granules>,
    /// Never held across a driver call, so that a stream's callback can take it.
    pub ledger: Mutex<Ledger>,
    /// Written while memory is given back, and read by whatever needs the slabs to stay.
    pub slabs_stay: RwLock<()>,
    /// Relaxed, and publishes nothing.
    paused: AtomicBool,
}

/// What the heap holds.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// The slabs that have memory, which a reset makes unused.
    pub slabs: Vec<Range<u32>>,
    pub committed_bytes: u64,
    /// What the heap keeps when it gives memory back by itself.
    pub reserved_bytes: u64,
    /// How many resets have taken their image.
    pub resets: u64,
    pub has_denied_a_run: bool,
    /// What was committed when growth was last denied.
    pub bytes_at_denial: Option<u64>,
    /// Whether the image is that of an empty heap with these slabs.
    pub image_is_current: bool,
    /// The slabs that were in use when the host last looked.
    slabs_in_use: u64,
}

impl Growth {
    /// Formats the image too.
    pub fn new(
        device: &Device,
        layout: Layout,
        granules: Granules,
        reserved_bytes: u64,
        mailbox: Arc<SharedPage>,
        image: Arc<Image>,
    ) -> Self {
        let mut ledger = Ledger { reserved_bytes, ..Ledger::default() };
        ledger.note(&granules);
        image.format(ledger.slabs.iter().cloned());
        image.note_reserve(reserved_bytes);
        ledger.image_is_current = true;
        Self {
            device: device.clone(),
            layout,
            mailbox,
            image,
            granules: Mutex::new(granules),
            ledger: Mutex::new(ledger),
            slabs_stay: RwLock::default(),
            paused: AtomicBool::new(false),
        }
    }

    pub fn committed_bytes(&self) -> u64 {
        lock(&self.ledger).committed_bytes
    }

    pub fn cache_cap_bytes(&self) -> u64 {
        u64::from(self.image.cache_slabs()) << self.layout.slab_shift()
    }

    /// Begins a reset: makes the image that of an empty heap with every slab that has memory.
    pub fn format_image(&self) {
        let mut ledger = lock(&self.ledger);
        if !ledger.image_is_current {
            self.image.format(ledger.slabs.iter().cloned());
            self.take_up_in_image();
            ledger.image_is_current = true;
        }
        self.image.note_reserve(ledger.reserved_bytes);
        ledger.resets += 1;
        self.image.control(Control::Resets).store(ledger.resets, Relaxed);
    }

    /// Lets `edit` change the granules and the image together, and copies the image back. Before and
    /// after, the image is given every slab that has memory.
    ///
    /// # Safety
    /// Nothing uses the heap meanwhile.
    pub unsafe fn edit(
        &self,
        edit: impl FnOnce(&mut Granules, &Image) -> Result<()>,
    ) -> Result<()> {
        let _slabs_stay = self.slabs_stay.read();
        let mut granules = lock(&self.granules);
        lock(&self.ledger).image_is_current = false;
        // SAFETY: passed on to the caller.
        unsafe { self.image.download(&self.device) }?;
        self.take_up_in_image();
        // Drops any request that is still open: its kernel has ended.
        for offset in REQUEST_OFFSETS {
            self.word(offset).store(Request::new(self.last_exchange(), 0, 0).0, Relaxed);
        }

        granules.committed_slabs().for_each(|slabs| self.image.add_slabs(slabs));
        let edited = edit(&mut granules, &self.image);
        // Even an edit that fails part of the way leaves the two in step.
        granules.committed_slabs().for_each(|slabs| self.image.add_slabs(slabs));
        let mut ledger = lock(&self.ledger);
        ledger.note(&granules);
        self.image.note_reserve(ledger.reserved_bytes);
        ledger.slabs_in_use = self.image.control(Control::SlabsInUse).load(Relaxed);
        drop(ledger);
        // SAFETY: passed on to the caller.
        unsafe { self.image.upload(&self.device) }.and(edited)
    }

    /// Commits `bytes` in all, or nothing more, and keeps them. Kernels get the slabs when they ask.
    pub fn reserve(&self, bytes: u64) -> Result<()> {
        let mut granules = lock(&self.granules);
        let more = bytes.saturating_sub(granules.committed_bytes());
        self.device.facts()?.expect_room("growing the heap", more)?;
        let committed = granules.commit_total(bytes);
        let mut ledger = lock(&self.ledger);
        ledger.note(&granules);
        committed.map(|()| ledger.reserved_bytes = ledger.reserved_bytes.max(bytes))
    }

    /// Leaves a grant ready if the heap is filling up, so that the next kernel need not wait. The
    /// arguments were read from the device, and may be stale.
    pub fn grow_ahead(&self, progress: Progress, slabs_in_use: u64) {
        let mut granules = lock(&self.granules);
        self.answer_with(&mut granules);
        let is_filling = {
            let mut ledger = lock(&self.ledger);
            let slabs: u64 = ledger.slabs.iter().map(|slabs| slabs.len() as u64).sum();
            let before = std::mem::replace(&mut ledger.slabs_in_use, slabs_in_use);
            slabs_in_use > before && slabs_in_use > slabs / 4 * 3
        };
        let may_grant = progress.exchange() == self.last_exchange() && !self.paused.load(Relaxed);
        if may_grant
            && is_filling
            && let Some(first) = granules.lowest_uncommitted()
            && let Some(slabs) = self.commit_step(&mut granules, first..first + 1)
        {
            self.grant(
                &granules,
                Grant::new(self.next_exchange(), slabs.start, slabs.len() as u32),
            );
        }
    }

    /// Runs `body` while no request is answered.
    pub fn while_paused<T>(&self, body: impl FnOnce() -> T) -> T {
        self.paused.store(true, Relaxed);
        // Lets an answer that has begun finish.
        drop(lock(&self.granules));
        let result = body();
        self.paused.store(false, Relaxed);
        result
    }

    /// The request that waits for an answer, and of several the most pressing.
    pub fn open_request(&self) -> Option<Request> {
        // Relaxed: a request is all in its word.
        let requests = REQUEST_OFFSETS.map(|offset| Grant(self.word(offset).load(Relaxed)));
        let is_open = |request: &Request| request.exchange() == self.next_exchange();
        requests.into_iter().find(is_open).filter(|_| !self.paused.load(Relaxed))
    }

    /// Answers the open request, unless another thread is changing the heap's memory.
    pub fn answer(&self) {
        match self.granules.try_lock() {
            Ok(mut granules) => self.answer_with(&mut granules),
            Err(TryLockError::Poisoned(granules)) => self.answer_with(&mut granules.into_inner()),
            Err(TryLockError::WouldBlock) => {}
        }
    }

    /// Relaxed: a writer holds both locks, so it is exact under either, and otherwise a hint.
    pub fn last_exchange(&self) -> u32 {
        Grant(self.word(GRANT_OFFSET).load(Relaxed)).exchange()
    }

    fn answer_with(&self, granules: &mut Granules) {
        let Some(request) = self.open_request() else { return };
        // Relaxed: as in `open_request`. A request that equals the wish is answered at the next exchange.
        if request.0 == self.word(WISH_OFFSET).load(Relaxed) {
            return self.answer_wish(granules, request);
        }
        let needed = request.first()..request.first() + request.count().max(1);
        let slabs = self.commit_step(granules, needed.clone()).or_else(|| granules.take_closed());
        if slabs.is_none() {
            let mut ledger = lock(&self.ledger);
            ledger.has_denied_a_run |= needed.len() > 1;
            ledger.bytes_at_denial = Some(ledger.committed_bytes);
        }
        let answer = match slabs {
            Some(slabs) => Grant::new(request.exchange(), slabs.start, slabs.len() as u32),
            None => Grant::denial(request.exchange(), needed.len() as u32),
        };
        self.grant(granules, answer);
    }

    /// Memory that is not needed comes only from half of what is free.
    fn answer_wish(&self, granules: &mut Granules, wish: Request) {
        let bytes = u64::from(wish.count()) << self.layout.slab_shift();
        let slabs = (bytes <= self.room() / 2)
            .then(|| self.commit_step(granules, wish.first()..wish.first() + wish.count().max(1)));
        let answer = slabs.flatten().map_or(Grant::denial_of_wish(wish.exchange()), |slabs| {
            Grant::new(wish.exchange(), slabs.start, slabs.len() as u32)
        });
        self.grant(granules, answer);
    }

    fn room(&self) -> u64 {
        self.device.facts().map_or(0, |facts| facts.free_bytes.saturating_sub(HEADROOM_BYTES))
    }

    /// Commits the `needed` slabs and, while the device has plenty free, many more.
    fn commit_step(&self, granules: &mut Granules, needed: Range<u32>) -> Option<Range<u32>> {
        let deadline = Instant::now() + LONGEST_STEP;
        let committed = granules.committed_bytes();
        let for_slots =
            (SLABS_PER_SLOT * u64::from(self.layout.slot_rows())) << self.layout.slab_shift();
        let doubling = committed.clamp(SMALLEST_STEP_BYTES, DOUBLING_ENDS_BYTES);
        let share = if committed > LARGE_HEAP_BYTES { committed / 8 } else { committed / 32 };
        let step = doubling.max(share).max(for_slots);
        granules.commit_for(needed, step, self.room(), deadline)
    }

    fn grant(&self, granules: &Granules, grant: Grant) {
        // Under the ledger's lock, so that `format_image` sees both changes or neither.
        let mut ledger = lock(&self.ledger);
        ledger.note(granules);
        // Release: pairs with the device's acquire of the grant, after which it uses the slabs.
        self.word(GRANT_OFFSET).store(grant.0, Release);
    }

    fn take_up_in_image(&self) {
        self.image.control(Control::Growth).store(Progress::after(self.last_exchange()).0, Relaxed);
        self.image.control(Control::Waiters).store(0, Relaxed);
    }

    fn next_exchange(&self) -> u32 {
        Progress::after(self.last_exchange() + 1).exchange()
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        &self.mailbox.words()[offset / size_of::<u64>()]
    }
}

impl Ledger {
    pub fn note(&mut self, granules: &Granules) {
        self.slabs = granules.committed_slabs().collect();
        self.committed_bytes = granules.committed_bytes();
        self.image_is_current = false;
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
