//! A heap for simulated lanes, whose every call is checked against a map of the live chunks.

use std::alloc;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use warpslab::internals::leases::{Leases, slots};
use warpslab::internals::validate::{Census, Corruption, validate};
use warpslab_device::internals::class::Class;
use warpslab_device::internals::geometry::Geometry;
use warpslab_device::internals::growth::{GRANT_OFFSET, Grant, Progress, REQUEST_OFFSETS};
use warpslab_device::internals::mark::Mark;
use warpslab_device::internals::metadata::{Address, Control, Entry, Layout};
use warpslab_device::internals::slab::State;
use warpslab_device::internals::slot::Lease;
use warpslab_device::internals::{Native, Platform, RawHeap, Setup};

use crate::machine::{Sim, lane};
use crate::programs::steady_launch;

const MAILBOX_BYTES: usize = 4096;
/// What slabs hold before their first use. As a bitmap it would have no room.
const GARBAGE: u8 = 0xff;

/// The parameters of a heap.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub slab_bytes: usize,
    pub slabs: u32,
    pub cache_slabs: u32,
    /// Every bitmap lies in its slab, as otherwise only those of large slabs do.
    pub bitmaps_in_slabs: bool,
}

/// The ways to get a chunk.
#[derive(Clone, Copy, Debug)]
pub enum Request {
    Malloc(usize),
    Calloc(usize, usize),
    Aligned { alignment: usize, size: usize },
}

impl Request {
    /// The size that the heap must find room for.
    pub fn bytes(self) -> usize {
        match self {
            Self::Malloc(size) => size,
            Self::Calloc(count, size) => count.saturating_mul(size),
            Self::Aligned { alignment, size } => {
                size.checked_next_multiple_of(alignment).unwrap_or(usize::MAX)
            }
        }
    }
}

/// The right to use and free a chunk, all of whose usable bytes hold a stamp.
#[derive(Debug)]
pub struct Chunk {
    pub address: usize,
    pub usable: usize,
    stamp: u64,
}

pub struct ShadowHeap {
    pub plan: Plan,
    geometry: Geometry,
    pub layout: Layout,
    memory: (*mut u8, alloc::Layout),
    committed: RefCell<Vec<bool>>,
    /// The usable size of each chunk, from the return that gave it to the call that takes it.
    live: RefCell<BTreeMap<usize, usize>>,
    stamps: Cell<u64>,
    allocations: Cell<u64>,
    nulls: Cell<u64>,
}

/// Evaluates `$call` with `$raw` as the heap on its simulated platform.
macro_rules! on_lane {
    ($heap:expr, |$raw:ident| $call:expr) => {
        if $heap.plan.bitmaps_in_slabs {
            let $raw = $heap.raw::<Sim<0>>();
            $call
        } else {
            let $raw = $heap.raw::<Sim>();
            $call
        }
    };
}

impl ShadowHeap {
    /// A heap with all its slabs.
    pub fn new(plan: Plan) -> Rc<Self> {
        let heap = Self::growing(plan, 0);
        heap.add_slabs(0..plan.slabs);
        heap
    }

    /// A heap with no slab yet, whose requests wait this long for the host.
    pub fn growing(plan: Plan, growth_wait_ns: u64) -> Rc<Self> {
        let geometry = Geometry::new(plan.slab_bytes, plan.slabs).expect("a valid geometry");
        let alignment = plan.slab_bytes.max(4096);
        let prefix = (MAILBOX_BYTES + geometry.metadata_bytes()).next_multiple_of(alignment);
        let extent = alloc::Layout::from_size_align(prefix + geometry.all_slabs_bytes(), alignment);
        let extent = extent.expect("a small heap");
        // SAFETY: the size is not zero, and includes the prefix.
        let start = unsafe {
            let start = alloc::alloc(extent);
            assert!(!start.is_null());
            start.write_bytes(0, prefix);
            start
        };
        let heap = Self {
            plan,
            geometry,
            layout: geometry.layout(start as usize + prefix),
            memory: (start, extent),
            committed: RefCell::new(vec![false; plan.slabs as usize]),
            live: RefCell::default(),
            stamps: Cell::new(0),
            allocations: Cell::new(0),
            nulls: Cell::new(0),
        };
        let settings = Setup {
            slab_count: plan.slabs,
            cache_slabs: plan.cache_slabs,
            mailbox: heap.mailbox() as u64,
            growth_wait_ns,
            ..Setup::default()
        };
        // The format depends on the platform, so a lane makes it.
        let heap = Rc::new(heap);
        let shared = Rc::clone(&heap);
        steady_launch(0, vec![1], std::slice::from_ref(&heap)).run(move |_| {
            // SAFETY: the metadata is zeroed and unused, and the mailbox lies in its allocation.
            on_lane!(shared, |raw| unsafe { raw.format(settings) });
        });
        heap
    }

    pub fn mailbox(&self) -> usize {
        self.memory.0 as usize
    }

    pub fn slab_memory(&self) -> Range<usize> {
        self.layout.base()..self.layout.slab_start(self.plan.slabs)
    }

    /// The mailbox, and the metadata with the slabs.
    pub fn mapped(&self) -> Vec<Range<usize>> {
        let metadata = self.layout.base() - self.geometry.metadata_bytes();
        vec![metadata..self.slab_memory().end, self.mailbox()..self.mailbox() + MAILBOX_BYTES]
    }

    /// The lowest consecutive slabs without memory from `from` on, up to `most` of them.
    pub fn absent_slabs(&self, from: u32, most: u32) -> Range<u32> {
        let committed = &self.committed.borrow()[from as usize..];
        let skipped = committed.iter().take_while(|&&committed| committed).count();
        let count = committed[skipped..].iter().take_while(|&&committed| !committed).count();
        let first = from + skipped as u32;
        first..first + most.min(count as u32)
    }

    /// Gives slabs memory where they have none, as the host does before it grants them.
    pub fn commit(&self, slabs: Range<u32>) {
        for slab in slabs {
            if !std::mem::replace(&mut self.committed.borrow_mut()[slab as usize], true) {
                self.scribble(slab);
            }
        }
    }

    /// As the host, closes some of the slabs, and takes the memory of those that stay unclaimed.
    /// Returns how many those were.
    pub fn give_back(&self, exchange: u32, mut wants: impl FnMut() -> bool) -> usize {
        // SAFETY: callers name metadata words. Lanes run one at a time, so this is one step for them.
        let word = |address: Address| unsafe { &mut *(address.get() as *mut u64) };
        let state = |slab| word(self.layout.entry(slab, Entry::State));
        if Progress(*word(self.layout.control(Control::Growth))).has_adders() {
            return 0;
        }
        let leases = |counts: fn(Lease) -> bool| {
            let leases = slots(self.layout).map(|(class, _, at)| (class, Lease(*word(at))));
            Leases::new(
                self.layout,
                self.table_bitmap_words(),
                leases.filter(|&(_, lease)| counts(lease)),
            )
        };
        let all = leases(|_| true);
        let is_unused = |&slab: &u32| {
            self.committed.borrow()[slab as usize]
                && State(*state(slab)).holds_only(all.of(slab).chunks)
        };
        let mut chosen: Vec<_> =
            (0..self.plan.slabs).filter(is_unused).filter(|_| wants()).collect();
        if chosen.is_empty() {
            return 0;
        }
        let mark = Mark::closed_after(exchange);
        lane::sleep(2000);
        slots(self.layout).for_each(|(_, _, at)| *word(at) |= u64::from(Lease::RECALL));
        lane::sleep(2000);
        chosen.iter().for_each(|&slab| *state(slab) = State(*state(slab)).with_mark(mark).0);
        lane::sleep(2000);
        let states: Vec<_> = (0..self.plan.slabs).map(|slab| State(*state(slab))).collect();
        lane::sleep(2000);
        let recalled = leases(Lease::is_recalled);
        chosen.retain(|&slab| {
            let state = states[slab as usize];
            state.holds_only(recalled.of(slab).chunks) && state.mark() == mark
        });
        lane::sleep(2000);
        for &slab in &chosen {
            self.committed.borrow_mut()[slab as usize] = false;
            self.scribble(slab);
        }
        chosen.len()
    }

    fn scribble(&self, slab: u32) {
        let start = self.layout.slab_start(slab) as *mut u8;
        // SAFETY: the slab lies in our allocation, and nobody has it.
        unsafe { start.write_bytes(GARBAGE, self.plan.slab_bytes) };
    }

    /// Commits absent slabs and adds them to the heap at rest.
    pub fn add_slabs(&self, slabs: Range<u32>) {
        self.commit(slabs.clone());
        // SAFETY: they have memory now.
        unsafe { self.raw::<Native>().add_slabs(slabs.start, slabs.len() as u32, None) };
    }

    /// Takes every slab that it can out of the heap at rest, and returns those.
    pub fn trim(self: &Rc<Self>) -> Vec<u32> {
        let raw = self.raw::<Native>();
        // As the host does, ends the exchange that may be open.
        // SAFETY: these are words of the mailbox and the metadata, and slabs that have memory.
        unsafe {
            let last = Grant(*((self.mailbox() + GRANT_OFFSET) as *const u64));
            let progress = self.layout.control(Control::Growth).get();
            for address in
                REQUEST_OFFSETS.map(|at| self.mailbox() + at).into_iter().chain([progress])
            {
                *(address as *mut u64) = Progress::after(last.exchange()).0;
            }
            let committed =
                (0..self.plan.slabs).filter(|&slab| self.committed.borrow()[slab as usize]);
            committed.for_each(|slab| raw.add_slabs(slab, 1, None));
        }
        // Leases depend on the platform, so a lane takes them back.
        let shared = Rc::clone(self);
        steady_launch(0, vec![1], std::slice::from_ref(self))
            .run(move |_| on_lane!(shared, |raw| raw.gather_unused_slabs()));
        let is_removed =
            |&slab: &u32| self.committed.borrow()[slab as usize] && raw.remove_slabs(slab, 1);
        let removed: Vec<_> = (0..self.plan.slabs).filter(is_removed).collect();
        removed.iter().for_each(|&slab| self.committed.borrow_mut()[slab as usize] = false);
        removed
    }

    pub fn malloc(&self, size: usize) -> Option<Chunk> {
        self.allocate(Request::Malloc(size))
    }

    pub fn allocate(&self, request: Request) -> Option<Chunk> {
        let address = on_lane!(self, |raw| match request {
            Request::Malloc(size) => lane::call("malloc", || raw.malloc(size)),
            Request::Calloc(count, size) => lane::call("calloc", || raw.calloc(count, size)),
            Request::Aligned { alignment, size } => {
                lane::call("aligned_alloc", || raw.aligned_alloc(alignment, size))
            }
        });
        let bytes = request.bytes();
        let mut chunk = self.adopt(address as usize, bytes)?;
        if let Request::Calloc(..) = request {
            let words = &chunk.words()[..bytes.div_ceil(8)];
            assert!(words.iter().all(|&word| word == 0), "{request:?} is not all zero");
        }
        Some(self.stamp(chunk))
    }

    /// The resized chunk, or else the old one. `size` is not 0.
    pub fn realloc(&self, mut old: Chunk, size: usize) -> Result<Chunk, Chunk> {
        self.give_up(&mut old);
        // SAFETY: the chunk is live and the caller's.
        let resize = || on_lane!(self, |raw| unsafe { raw.realloc(old.address as *mut u8, size) });
        let address = lane::call("realloc", resize) as usize;
        assert!(size > old.usable || address == old.address, "{old:x?} moved to shrink to {size}");
        let resized = if address == old.address {
            Some(self.enter(address, size, 16))
        } else {
            self.adopt(address, size)
        };
        let Some(mut resized) = resized else {
            self.enter(old.address, old.usable, 16);
            old.assert_stamped(old.usable);
            return Err(old);
        };
        resized.stamp = old.stamp;
        resized.assert_stamped(old.usable.min(size));
        Ok(self.stamp(resized))
    }

    /// `None` frees null.
    pub fn free(&self, chunk: Option<Chunk>) {
        let address = chunk.map_or(0, |mut chunk| {
            self.give_up(&mut chunk);
            // Whatever of this a later class takes for a bitmap without zeroing it has no room.
            chunk.words().fill(u64::MAX);
            chunk.address
        });
        // SAFETY: the chunk is null, or live and the caller's.
        lane::call("free", || on_lane!(self, |raw| unsafe { raw.free(address as *mut u8) }));
    }

    /// Validates the heap at rest, and compares its statistics with what its callers saw.
    pub fn check(&self) -> Census {
        let census = self.validate(|_, word| word).unwrap_or_else(|error| panic!("{error}"));
        let live = self.live.borrow();
        assert_eq!(census.live_chunks, live.len() as u64, "live chunks");
        assert_eq!(census.live_bytes, live.values().sum::<usize>() as u64, "live bytes");
        assert_eq!(census.allocations, self.allocations.get(), "allocations");
        assert_eq!(self.counter(Control::Failures), self.nulls.get(), "failures");
        assert_eq!(self.counter(Control::ForeignFrees), 0, "foreign frees");
        census
    }

    /// Validates the heap as if each word held what `alter` makes of its address and value.
    pub fn validate(&self, alter: impl Fn(usize, u64) -> u64) -> Result<Census, Corruption> {
        let mapped = self.mapped();
        let words = |address| {
            assert!(mapped[0].contains(&address), "the validator read {address:#x}");
            alter(address, read(address))
        };
        validate(&words, self.geometry, self.layout.base(), self.table_bitmap_words())
    }

    pub fn counter(&self, word: Control) -> u64 {
        read(self.layout.control(word).get())
    }

    /// Whether the live chunks leave room for `size` bytes in the committed slabs.
    pub fn has_room_for(&self, size: usize) -> bool {
        let slab_bytes = self.plan.slab_bytes;
        // The size and number of the chunks in each slab. An absent slab counts as part of a run.
        let mut tenants: Vec<_> = (self.committed.borrow().iter())
            .map(|&committed| if committed { (0, 0) } else { (slab_bytes, 1) })
            .collect();
        for (&address, &usable) in self.live.borrow().iter() {
            for tenant in &mut tenants[self.slabs_of(address, usable)] {
                *tenant = (usable, tenant.1 + 1);
            }
        }
        let shares_a_slab = Class::of(size, self.layout.slab_shift()).is_some_and(|class| {
            let (bytes, capacity) = (class.chunk_bytes() as usize, self.chunks_per_slab(size));
            tenants.iter().any(|&(usable, count)| usable == bytes && count < capacity)
        });
        let mut gaps = tenants.split(|&(_, count)| count != 0);
        size != 0 && (shares_a_slab || gaps.any(|gap| gap.len() >= size.div_ceil(slab_bytes)))
    }

    /// How many chunks of `size` bytes, at most half a slab, a slab holds.
    pub fn chunks_per_slab(&self, size: usize) -> usize {
        let class = Class::of(size, self.layout.slab_shift()).expect("a size with a class");
        class.shape(self.layout.slab_shift(), self.table_bitmap_words()).capacity as usize
    }

    /// Counts the result of a request for `size` bytes, and checks it unless it is null.
    fn adopt(&self, address: usize, size: usize) -> Option<Chunk> {
        if address == 0 {
            self.nulls.set(self.nulls.get() + u64::from(size != 0));
            return None;
        }
        self.allocations.set(self.allocations.get() + 1);
        let alignment = (1 << size.trailing_zeros()).min(self.plan.slab_bytes).max(16);
        Some(self.enter(address, size, alignment))
    }

    /// Enters a chunk in the map, which must have no other in its place.
    fn enter(&self, address: usize, size: usize, alignment: usize) -> Chunk {
        // SAFETY: the heap has just said that the chunk is live. Reading its size natively takes
        // no simulated step, so the chunk is in the map before any other lane runs.
        let usable = unsafe { self.raw::<Native>().usable_size(address as *const u8) };
        assert!(usable >= size, "{address:#x} has {usable} bytes of the {size} requested");
        assert!(address.is_multiple_of(alignment), "{address:#x} is misaligned for {size} bytes");
        let committed = self.committed.borrow();
        assert!(committed[self.slabs_of(address, usable)].iter().all(|&committed| committed));
        let mut live = self.live.borrow_mut();
        if let Some((&other, &bytes)) = live.range(..address + usable).next_back() {
            assert!(other + bytes <= address, "two owners: {address:#x} overlaps {other:#x}");
        }
        live.insert(address, usable);
        Chunk { address, usable, stamp: 0 }
    }

    fn give_up(&self, chunk: &mut Chunk) {
        chunk.assert_stamped(chunk.usable);
        assert_eq!(self.live.borrow_mut().remove(&chunk.address), Some(chunk.usable));
    }

    fn stamp(&self, mut chunk: Chunk) -> Chunk {
        self.stamps.set(self.stamps.get() + (1 << 32));
        chunk.stamp = self.stamps.get();
        (chunk.stamp..).zip(chunk.words()).for_each(|(value, word)| *word = value);
        chunk
    }

    fn slabs_of(&self, address: usize, bytes: usize) -> Range<usize> {
        let offset = address - self.layout.base();
        offset / self.plan.slab_bytes..(offset + bytes).div_ceil(self.plan.slab_bytes)
    }

    fn table_bitmap_words(&self) -> u32 {
        if self.plan.bitmaps_in_slabs { 0 } else { Native::TABLE_BITMAP_WORDS }
    }

    fn raw<P: Platform>(&self) -> RawHeap<P> {
        // SAFETY: the memory lives as long as `self`, and the result is not kept.
        unsafe { RawHeap::new(self.layout) }
    }
}

impl Drop for ShadowHeap {
    fn drop(&mut self) {
        // SAFETY: allocated in `growing`, with this layout.
        unsafe { alloc::dealloc(self.memory.0, self.memory.1) }
    }
}

impl Chunk {
    fn words(&mut self) -> &mut [u64] {
        lane::touch(self.address..self.address + self.usable);
        // SAFETY: the range is mapped, and no other lane runs while the result is in use.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut u64, self.usable / 8) }
    }

    fn assert_stamped(&mut self, bytes: usize) {
        let stamps = self.stamp..;
        let intact = stamps.zip(&self.words()[..bytes / 8]).all(|(value, &word)| word == value);
        assert!(intact, "the contents of {self:x?} changed");
    }
}

fn read(address: usize) -> u64 {
    // SAFETY: the callers pass words of a live heap, on which no lane is running.
    unsafe { (address as *const u64).read() }
}
