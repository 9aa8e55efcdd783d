//! A heap in loom's memory that uses every chunk it hands out, and knows who owns what.

use std::cell::RefCell;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use warpslab_device::internals::class::Class;
use warpslab_device::internals::geometry::Geometry;
use warpslab_device::internals::growth::{GRANT_OFFSET, Grant, REQUEST_OFFSETS, Request};
use warpslab_device::internals::guard::Guarded;
use warpslab_device::internals::mark::Mark;
use warpslab_device::internals::metadata::{Address, Control, Entry, Header, WHOLE_SLABS};
use warpslab_device::internals::quarantine::Quarantine;
use warpslab_device::internals::slab::State;
use warpslab_device::internals::slot::Lease;
use warpslab_device::internals::{Platform, RawHeap, Setup};

use super::leases::{Leases, slots};
use super::memory::{self, Kind};
use super::platform::hurry_to_growth;
use super::validate::{Census, validate};
use super::{Loom, choose, explore};

/// Where the slabs begin. The metadata and the mailbox lie below.
pub const SLABS: usize = 1 << 40;
const MAILBOX: usize = 1 << 20;
const QUARANTINE: u64 = 2 << 20;

/// What owners fill their chunks with: in a bitmap it would mark every chunk as taken.
const FILL: u64 = u64::MAX;
/// Of each chunk and slab, this many bytes at the start and at the end are modelled. That covers
/// the longest bitmap of a 4 KiB slab.
const EDGE_BYTES: usize = 32;

thread_local!(static OWNED: RefCell<Vec<Range<usize>>> = RefCell::default());

/// The heap that each execution of a model starts with, and how far to explore.
#[derive(Clone, Copy)]
pub struct Model {
    geometry: Geometry,
    settings: Setup,
    committed_slabs: u32,
    bound: usize,
    /// Whether it is explored a second time, after [`hurry_to_growth`].
    hurries: bool,
}

impl Model {
    /// A fixed heap without a cache, explored to a bound of three.
    pub fn new(slab_count: u32, slab_bytes: usize) -> Self {
        Self {
            geometry: Geometry::new(slab_bytes, slab_count).unwrap(),
            settings: Setup { slab_count, ..Setup::default() },
            committed_slabs: slab_count,
            bound: 3,
            hurries: false,
        }
    }

    pub fn cache(mut self, slabs: u32) -> Self {
        self.settings.cache_slabs = slabs;
        self
    }

    /// Commits only the first slabs, and lets a request wait for more through `pauses` pauses.
    pub fn growing(mut self, committed_slabs: u32, pauses: u64) -> Self {
        (self.settings.mailbox, self.settings.growth_wait_ns) = (MAILBOX as u64, pauses);
        Self { committed_slabs, hurries: true, ..self }
    }

    /// Lets other threads run in every pause before growth.
    pub fn unhurried(self) -> Self {
        Self { hurries: false, ..self }
    }

    /// With a quarantine of one or two small chunks. Such a model calls [`Heap::raw`] itself.
    pub fn checked(mut self, chunks: u64) -> Self {
        self.settings.quarantine = Quarantine::for_heap(8192 * chunks).at(QUARANTINE).0;
        self
    }

    /// Gives the heap a log at `address`.
    pub fn log(mut self, address: usize) -> Self {
        self.settings.log = address as u64;
        self
    }

    pub fn bound(self, bound: usize) -> Self {
        Self { bound, ..self }
    }

    /// [`explore`]s `model`, validating the heap after each execution.
    pub fn check<T>(self, endings: &[T], model: impl Fn(Heap) -> T + Send + Sync + 'static)
    where
        T: Clone + Debug + Ord + Send + Sync + 'static,
    {
        explore(self.bound, endings, move || {
            let heap = Heap::new(self);
            if self.hurries && choose([false, true]) {
                hurry_to_growth();
            }
            let ending = model(heap);
            heap.validate();
            ending
        });
    }
}

/// A live chunk, which its owner has filled.
#[derive(Debug)]
pub struct Chunk {
    pub address: usize,
    bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Heap {
    pub raw: RawHeap<Loom>,
    geometry: Geometry,
}

impl Heap {
    fn new(model: Model) -> Self {
        OWNED.take();
        let geometry = model.geometry;
        let layout = geometry.layout(SLABS).with_checks(model.settings.quarantine != 0);
        for slab in 0..geometry.slab_count() {
            memory::declare(layout.descriptor(slab).get(), Kind::Held);
            memory::declare(layout.entry(slab, Entry::CacheValue).get(), Kind::Held);
        }
        let statistics = [
            Control::SlabsInUse,
            Control::PeakSlabsInUse,
            Control::CacheHits,
            Control::Zeroings,
            Control::ZeroingsSkipped,
            Control::Failures,
            Control::LastCause,
            Control::ClassesInUse,
            Control::LargestClass,
        ];
        let allocations = [Class(0), Class(1), WHOLE_SLABS]
            .map(|class| layout.header(class, Header::Allocations));
        for address in statistics.map(|word| layout.control(word)).into_iter().chain(allocations) {
            memory::declare(address.get(), Kind::Statistic);
        }
        for (class, row) in
            (0..2).flat_map(|class| (0..layout.slot_rows()).map(move |row| (class, row)))
        {
            memory::declare(layout.pace(Class(class), row).get(), Kind::Statistic);
        }
        // SAFETY: the memory is zero, and this execution's alone.
        let heap = Self { raw: unsafe { RawHeap::new(layout) }, geometry };
        heap.commit(0..model.committed_slabs);
        // SAFETY: nothing uses the heap yet, and its slabs are absent.
        unsafe {
            heap.raw.format(model.settings);
            if model.committed_slabs != 0 {
                heap.raw.add_slabs(0, model.committed_slabs, None);
            }
        }
        heap
    }

    pub fn malloc(self, size: usize) -> Option<Chunk> {
        self.adopt(self.raw.malloc(size))
    }

    /// A request that takes no chunk of a larger class.
    pub fn malloc_own_class(self, size: usize) -> Option<Chunk> {
        // SAFETY: the same heap.
        self.adopt(unsafe { RawHeap::<Loom>::new(self.raw.layout().optional()) }.malloc(size))
    }

    /// A chunk that the heap must have room for.
    #[track_caller]
    pub fn take(self, size: usize) -> Chunk {
        self.malloc(size).expect("null although there is room")
    }

    /// As [`Self::take`], by `calloc`.
    pub fn take_cleared(self, size: usize) -> Chunk {
        let chunk = self.raw.calloc(1, size);
        assert!((0..size).step_by(8).all(|at| memory::read(chunk as usize + at) == 0));
        self.adopt(chunk).unwrap()
    }

    pub fn free(self, chunk: Chunk) {
        // SAFETY: the chunk was live, and is consumed.
        unsafe { self.raw.free(self.disown(chunk)) }
    }

    /// Returns the old chunk as the error if the heap has no room.
    pub fn realloc(self, chunk: Chunk, size: usize) -> Result<Chunk, Chunk> {
        let kept = chunk.bytes.min(size).min(EDGE_BYTES);
        let old = self.disown(chunk);
        // SAFETY: the chunk was live, and is consumed.
        let new = unsafe { self.raw.realloc(old, size) };
        let is_kept = |at| memory::read(new as usize + at) == FILL;
        assert!(new.is_null() || (0..kept).step_by(8).all(is_kept), "contents were lost");
        self.adopt(new).ok_or_else(|| self.adopt(old).unwrap())
    }

    /// Fills the heap's only slab with four chunks, and frees `holes` of them, after [`choose`]ing
    /// which, and how many chunks have been recycled since. Returns the live ones.
    pub fn slab_with_holes(self, holes: usize) -> Vec<Chunk> {
        let size = self.geometry.slab_bytes() / 4;
        let mut chunks: Vec<_> = (0..4).map(|_| self.take(size)).collect();
        for _ in 0..holes {
            self.free(chunks.remove(choose(0..chunks.len())));
        }
        (0..choose(0..3)).for_each(|_| self.free(self.take(size)));
        chunks
    }

    /// Makes the first slot for `size` want a fresh lease next, as if its last had run out at once.
    pub fn make_busy(self, size: usize) {
        let class = Class::of(size, self.raw.layout().slab_shift()).unwrap();
        memory::poke(self.raw.layout().pace(class, 0).get(), self.geometry.slab_bytes() as u64);
    }

    /// As the host, recalls the lease of the first slot for `size`.
    pub fn recall(self, size: usize) {
        let class = Class::of(size, self.raw.layout().slab_shift()).unwrap();
        let slot = self.raw.layout().slot(class, 0, 0).get();
        memory::modify(slot, Relaxed, |lease| Some(lease | u64::from(Lease::RECALL)));
    }

    pub fn slab_of(self, chunk: &Chunk) -> usize {
        (chunk.address - SLABS) / self.geometry.slab_bytes()
    }

    /// A request that bypasses a checked heap's checks and quarantine.
    pub fn unchecked_malloc(self, size: usize) -> *mut u8 {
        // SAFETY: the same heap.
        unsafe { RawHeap::<Loom>::new(self.raw.layout().with_checks(false)) }.malloc(size)
    }

    /// The thread that last allocated or freed the checked chunk of `bytes` around `address`.
    pub fn last_caller(self, address: usize, bytes: usize) -> u64 {
        let start = address - address % self.geometry.slab_bytes() % bytes;
        Guarded { start, bytes }.caller(memory::peek).thread
    }

    pub fn control(self, word: Control) -> u64 {
        memory::peek(self.raw.layout().control(word).get())
    }

    pub fn state(self, slab: u32) -> State {
        State(memory::peek(self.raw.layout().entry(slab, Entry::State).get()))
    }

    /// Checks a heap at rest, also against the chunks that the model holds.
    pub fn validate(self) -> Census {
        let census = validate(&memory::peek, self.geometry, SLABS, Loom::TABLE_BITMAP_WORDS)
            .unwrap_or_else(|corruption| panic!("{corruption}"));
        assert_eq!(census.live_chunks, OWNED.with_borrow(Vec::len) as u64);
        census
    }

    /// What the host reads in the mailbox.
    pub fn request(self) -> Request {
        let requests = REQUEST_OFFSETS.map(|offset| Grant(memory::peek(MAILBOX + offset)));
        requests.into_iter().rev().max_by_key(|request| request.exchange()).unwrap()
    }

    /// As the host, commits `slabs` and answers `exchange` with them.
    pub fn grant(self, exchange: u32, slabs: Range<u32>) {
        self.commit(slabs.clone());
        match slabs.is_empty() {
            true => self.deny(exchange, self.request().count()),
            false => self.regrant(exchange, slabs),
        }
    }

    /// As the host, answers `exchange` with slabs that have memory already.
    pub fn regrant(self, exchange: u32, slabs: Range<u32>) {
        self.answer(Grant::new(exchange, slabs.start, slabs.len() as u32));
    }

    pub fn deny(self, exchange: u32, slabs: u32) {
        self.answer(Grant::denial(exchange, slabs));
    }

    fn answer(self, grant: Grant) {
        memory::modify(MAILBOX + GRANT_OFFSET, Release, |_| Some(grant.0));
    }

    /// As the host, having last answered `exchange`, closes a slab and takes its memory if it can.
    pub fn give_back(self, exchange: u32, slab: u32) -> bool {
        let (layout, mark) = (self.raw.layout(), Mark::closed_after(exchange));
        let address = layout.entry(slab, Entry::State).get();
        // The slots of classes that were never used have no lease to recall.
        let is_used = |class| memory::peek(layout.header(class, Header::Depth).get()) != 0;
        let slots: Vec<_> =
            slots(layout).filter(|&(class, level, _)| level == 0 && is_used(class)).collect();
        for (_, _, slot) in &slots {
            memory::modify(slot.get(), Relaxed, |lease| Some(lease | u64::from(Lease::RECALL)));
        }
        // The host's copies reach memory in order.
        memory::modify(address, Release, |state| Some(State(state).with_mark(mark).0));
        let state = State(memory::modify(address, Acquire, |_| None));
        let read = |slot: Address| Lease(memory::modify(slot.get(), Acquire, |_| None));
        let leases = slots.iter().map(|&(class, _, slot)| (class, read(slot)));
        let recalled = Leases::new(
            layout,
            Loom::TABLE_BITMAP_WORDS,
            leases.filter(|(_, lease)| lease.is_recalled()),
        );
        let is_taken = state.holds_only(recalled.of(slab).chunks) && state.mark() == mark;
        if is_taken {
            self.commit(slab..slab + 1);
        }
        is_taken
    }

    /// Counts as a write, so that using a slab races with its mapping. New memory is not zero.
    fn commit(self, slabs: Range<u32>) {
        let start = |slab| self.raw.layout().slab_start(slab);
        self.modelled_words(start(slabs.start)..start(slabs.end))
            .for_each(|word| memory::write(word, FILL));
    }

    fn adopt(self, pointer: *mut u8) -> Option<Chunk> {
        if pointer.is_null() {
            return None;
        }
        // SAFETY: the chunk has just been allocated.
        let (address, bytes) = (pointer as usize, unsafe { self.raw.usable_size(pointer) });
        let range = address..address + bytes;
        assert!(bytes != 0 && range.end <= SLABS + self.geometry.all_slabs_bytes());
        OWNED.with_borrow_mut(|owned| {
            let overlaps = |other: &Range<usize>| other.start < range.end && address < other.end;
            assert!(!owned.iter().any(overlaps), "{range:#x?} has two owners");
            owned.push(range.clone());
        });
        self.modelled_words(range).for_each(|word| memory::write(word, FILL));
        Some(Chunk { address, bytes })
    }

    /// Makes a last use of the chunk, so that every `free` has a write to order.
    fn disown(self, chunk: Chunk) -> *mut u8 {
        for word in self.modelled_words(chunk.address..chunk.address + chunk.bytes) {
            assert_eq!(memory::read(word), FILL, "the live {chunk:#x?} was overwritten");
            memory::write(word, FILL);
        }
        OWNED.with_borrow_mut(|owned| owned.retain(|range| range.start != chunk.address));
        chunk.address as *mut u8
    }

    fn modelled_words(self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let slab_bytes = self.geometry.slab_bytes();
        range.clone().step_by(8).filter(move |word| {
            word - range.start < EDGE_BYTES || (word + EDGE_BYTES) % slab_bytes < 2 * EDGE_BYTES
        })
    }
}
