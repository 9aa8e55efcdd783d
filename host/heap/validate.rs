//! The heap validator: checks that the metadata of a heap at rest agrees with itself.
//!
//! It checks the invariants of docs/design.md, that runs do not overlap, that bitmaps recorded as
//! clear are so, and that the counters are exact. It does not look inside chunks.

use warpslab_device::internals::GateState;
use warpslab_device::internals::cache::shard_count;
use warpslab_device::internals::class::{Class, Shape};
use warpslab_device::internals::epoch::LOW_FIELD as EPOCH_LOW_FIELD;
use warpslab_device::internals::geometry::Geometry;
use warpslab_device::internals::metadata::{Address, Control, Entry, Header, Layout, WHOLE_SLABS};
use warpslab_device::internals::slab::{Descriptor, Role, State};
use warpslab_device::internals::slot::Lease;
use warpslab_device::internals::stack::{END, Head};

use super::leases::{Leases, slots};
pub use crate::error::Corruption;

const WORD_BYTES: usize = 8;

macro_rules! ensure {
    ($holds:expr, $($problem:tt)+) => {
        if !$holds {
            return Err(Corruption(format!($($problem)+)).into());
        }
    };
}

/// The memory of a heap at rest, on any platform.
pub trait HeapWords {
    /// Why reading, or validation, failed.
    type Error: From<Corruption>;

    /// The metadata word at `address`.
    fn word(&self, address: usize) -> u64;

    /// The `count` words from `address` upwards, which lie in a committed slab.
    fn slab_words(&self, address: usize, count: usize) -> Result<Vec<u64>, Self::Error> {
        Ok((0..count).map(|index| self.word(address + index * WORD_BYTES)).collect())
    }
}

impl<F: Fn(usize) -> u64> HeapWords for F {
    type Error = Corruption;

    fn word(&self, address: usize) -> u64 {
        self(address)
    }
}

/// What the validator counted in a sound heap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// Live chunks, a run counting as one.
    pub live_chunks: u64,
    /// Their usable bytes.
    pub live_bytes: u64,
    /// Chunks ever allocated.
    pub allocations: u64,
    /// Slabs that serve a class or a run.
    pub slabs_in_use: u32,
    /// Slabs in the cache.
    pub cached_slabs: u32,
    /// Slabs in the pool.
    pub pooled_slabs: u32,
}

/// Checks the heap of `geometry` whose slabs begin at `base`.
/// `table_bitmap_words` is the constant of the platform that the heap was used on.
pub fn validate<M: HeapWords>(
    memory: &M,
    geometry: Geometry,
    base: usize,
    table_bitmap_words: u32,
) -> Result<Census, M::Error> {
    let layout = geometry.layout(base);
    let states = (0..geometry.slab_count())
        .map(|slab| State(memory.word(layout.entry(slab, Entry::State).get())))
        .collect();
    let leases = Leases::read(layout, table_bitmap_words, |address| memory.word(address.get()));
    let mut validator =
        Validator { memory, layout, table_bitmap_words, states, leases, census: Census::default() };
    validator.check_slots()?;
    validator.check_slabs()?;
    validator.check_unused_slabs()?;
    validator.check_counters()?;
    for class in validator.classes() {
        validator.check_list(class)?;
    }
    for class in validator.classes().chain([WHOLE_SLABS]) {
        validator.check_refusal(class)?;
        let leased = validator.read(layout.header(class, Header::Allocations));
        validator.census.allocations = validator.census.allocations.wrapping_add(leased);
    }
    Ok(validator.census)
}

struct Validator<'a, M> {
    memory: &'a M,
    layout: Layout,
    table_bitmap_words: u32,
    states: Vec<State>,
    leases: Leases,
    census: Census,
}

impl<M: HeapWords> Validator<'_, M> {
    /// No slot waits for a fetcher, and each lease is of its own class's slabs, where a drain of the
    /// gate finds it.
    fn check_slots(&self) -> Result<(), M::Error> {
        let is_drained = GateState(self.control(Control::Gate)).is_drained();
        for (class, level, address) in slots(self.layout) {
            let lease = Lease(self.read(address));
            ensure!(lease.waiting() == 0, "a slot of {class:?} waits for its fetcher");
            if !lease.has_chunks() {
                continue;
            }
            let depth = self.read(self.layout.header(class, Header::Depth));
            ensure!(
                !is_drained && u64::from(level) < depth,
                "a slot of {class:?} has a lease that no search would find"
            );
            for (slab, _) in lease.parts(self.shape(class).capacity) {
                let state =
                    self.states.get(slab as usize).filter(|state| state.is(Role::Chunks(class)));
                ensure!(
                    state.is_some_and(|state| {
                        !lease.is_recycled() || lease.polarity() == state.polarity()
                    }),
                    "a slot of {class:?} leases slab {slab}, which is not as it says"
                );
            }
        }
        Ok(())
    }

    /// Every slab's state agrees with its descriptor and bitmaps, and runs do not overlap.
    fn check_slabs(&mut self) -> Result<(), M::Error> {
        let mut run_end = 0;
        for slab in 0..self.slab_count() {
            let state = self.states[slab as usize];
            let role = state.role();
            let descriptor = Descriptor(self.read(self.layout.descriptor(slab)));
            let mut expected = Descriptor::NONE;
            if role == Role::Run && slab >= run_end {
                let slabs = descriptor.run_slabs();
                ensure!(
                    (1..=self.slab_count() - slab).contains(&slabs),
                    "slab {slab} starts a run of {slabs} slabs"
                );
                (expected, run_end) = (Descriptor::of_run(slabs), slab + slabs);
                self.census.live_chunks += 1;
                self.census.live_bytes += u64::from(slabs) << self.layout.slab_shift();
            }
            ensure!(slab >= run_end || role == Role::Run, "slab {slab} is {role:?} inside a run");

            if let Role::Chunks(class) = role {
                ensure!(class <= self.largest_class(), "slab {slab} has no such class: {class:?}");
                expected = Descriptor::of_class(class, self.shape(class));
                self.check_chunks(slab, class)?;
            } else {
                self.check_classless(slab)?;
            }
            ensure!(
                descriptor == expected,
                "slab {slab} is {role:?}, but its descriptor is {:#x}",
                descriptor.0
            );
            self.census.slabs_in_use += u32::from(matches!(role, Role::Run | Role::Chunks(_)));
        }
        Ok(())
    }

    /// A slab with a class has a taken bit for each chunk that it counts, apart from those of
    /// recycled leases. It is not empty, or it would have been retired.
    fn check_chunks(&mut self, slab: u32, class: Class) -> Result<(), M::Error> {
        let (state, shape) = (self.states[slab as usize], self.shape(class));
        let (size, leased) = (class.chunk_bytes(), self.leases.of(slab));
        ensure!(
            (leased.chunks.max(1)..=shape.capacity).contains(&state.count()),
            "slab {slab} counts {} chunks of {size} bytes, and slots hold {}",
            state.count(),
            leased.chunks
        );
        let live = state.count() - leased.chunks;
        if !state.is_marked() {
            let bitmap = self.taken_bits(slab, shape)?;
            let is_taken = |index: u32| bitmap[index as usize / 64] >> (index % 64) & 1 != 0;
            ensure!(
                leased.fresh.clone().all(is_taken),
                "slab {slab} has a free chunk in a fresh lease"
            );
            let taken = count_ones(&bitmap) - leased.fresh.len() as u32;
            ensure!(
                taken == live,
                "slab {slab} counts {live} live chunks of {size} bytes, but its bitmap has {taken}"
            );
        }
        self.census.live_chunks += u64::from(live);
        self.census.live_bytes += u64::from(live) * u64::from(size);
        self.census.allocations = self.census.allocations.wrapping_sub(leased.chunks.into());
        Ok(())
    }

    /// Any other slab has no count, and its bitmap is as its next class would take it to be.
    fn check_classless(&self, slab: u32) -> Result<(), M::Error> {
        let state = self.states[slab as usize];
        let role = state.role();
        ensure!(state.count() == 0, "slab {slab} is {role:?}, but its state is {:#x}", state.0);
        if let Some(class) = state.last_class().filter(|_| !state.is_marked()) {
            let shape = self.shape(class.min(self.largest_class()));
            ensure!(
                role == Role::Unused
                    && count_ones(&self.taken_bits(slab, shape)?) == shape.capacity,
                "slab {slab} is {role:?}, and is wrongly taken to have a bitmap for {class:?}"
            );
        }
        Ok(())
    }

    /// Every unused slab is in the cache or in the pool, once, and no other slab is in either.
    fn check_unused_slabs(&mut self) -> Result<(), M::Error> {
        let (cached, pooled) = (self.cached_slabs()?, self.members(WHOLE_SLABS)?);
        let mut places = vec![0; self.states.len()];
        for &slab in cached.iter().chain(&pooled) {
            places[slab as usize] += 1;
        }
        for (slab, (state, places)) in self.states.iter().zip(places).enumerate() {
            ensure!(
                places == u32::from(state.is(Role::Unused)),
                "slab {slab} is {:?}, and in the cache or the pool {places} times",
                state.role()
            );
        }
        self.census.cached_slabs = cached.len() as u32;
        self.census.pooled_slabs = pooled.len() as u32;
        Ok(())
    }

    /// The slabs in the cache, each of whose nodes must be on one list of its own stack.
    fn cached_slabs(&self) -> Result<Vec<u32>, M::Error> {
        let capacity = self.control(Control::CacheCapacity);
        ensure!(capacity <= self.slab_count().into(), "the cache has room for {capacity} slabs");
        let shards = shard_count(capacity as u32);
        let mut unlisted = vec![true; capacity as usize];
        let mut slabs = Vec::new();
        for shard in 0..shards {
            for (head, filled) in self.layout.cache_heads(shard).into_iter().zip([false, true]) {
                let mut node = Head(self.read(head)).index();
                while node != END {
                    let is_new = unlisted.get_mut(node as usize).is_some_and(std::mem::take);
                    ensure!(
                        is_new && node % shards == shard,
                        "cache node {node} is listed twice, or is not of stack {shard}"
                    );
                    if filled {
                        let slab = self.read(self.layout.entry(node, Entry::CacheValue));
                        ensure!(slab < self.slab_count().into(), "no such cached slab: {slab}");
                        slabs.push(slab as u32);
                    }
                    node = self.read(self.layout.entry(node, Entry::CacheLink)) as u32;
                }
            }
        }
        let lost = unlisted.iter().filter(|&&unlisted| unlisted).count();
        ensure!(lost == 0, "{lost} cache nodes are on no list");
        Ok(slabs)
    }

    /// The heap-wide counters are exact, and no call is half done.
    fn check_counters(&self) -> Result<(), M::Error> {
        let last_committed = self.states.iter().rposition(|state| !state.is(Role::Absent));
        let exactly = |value| (value, value);
        for (counter, (least, most)) in [
            (Control::SlabCount, exactly(self.slab_count())),
            (Control::CachedSlabs, exactly(self.census.cached_slabs)),
            (Control::SlabsInUse, exactly(self.census.slabs_in_use)),
            (Control::PeakSlabsInUse, (self.census.slabs_in_use, self.slab_count())),
            (
                Control::Extent,
                (last_committed.map_or(0, |last| last as u32 + 1), self.slab_count()),
            ),
        ] {
            let value = self.control(counter) as i64;
            ensure!(
                (least.into()..=most.into()).contains(&value),
                "the counter {counter:?} is {value}, outside {least}..={most}"
            );
        }
        ensure!(self.control(Control::Epoch) & EPOCH_LOW_FIELD == 0, "a free is still under way");
        let gate = GateState(self.control(Control::Gate));
        ensure!(!gate.has_movers() && !gate.has_keepers(), "a request is still under way");
        Ok(())
    }

    /// Every roomy slab is listed, so that no search of the table is needed to find it.
    fn check_list(&self, class: Class) -> Result<(), M::Error> {
        let (listed, shape) = (self.members(class)?, self.shape(class));
        for (slab, state) in (0..).zip(&self.states) {
            ensure!(
                !state.is_roomy(class, shape) || listed.binary_search(&slab).is_ok(),
                "slab {slab} has room for {class:?}, but is not listed"
            );
        }
        Ok(())
    }

    /// A stored refusal that still stands is true, since requests get null on its word alone.
    fn check_refusal(&self, class: Class) -> Result<(), M::Error> {
        let refusal = self.read(self.layout.header(class, Header::Refusal));
        let slabs = (refusal & u64::from(END)) as usize;
        if slabs == 0 || refusal & !EPOCH_LOW_FIELD != self.control(Control::Epoch) {
            return Ok(());
        }
        ensure!(
            GateState(self.control(Control::Gate)).is_drained(),
            "requests for {class:?} are refused although slots may have room"
        );
        let has_room = |state: &State| match state.role() {
            Role::Absent | Role::Run => false,
            _ if state.needs_grant() => false,
            Role::Chunks(_) if state.serves(class) => state.count() < self.shape(class).capacity,
            Role::Chunks(_) | Role::Unused => state.count() == 0,
        };
        ensure!(
            self.states.split(|state| !has_room(state)).all(|streak| streak.len() < slabs),
            "requests for {slabs} slabs of {class:?} are refused although there is room"
        );
        Ok(())
    }

    /// The members of a class's set or of the pool, which must be as many as its header says.
    fn members(&self, class: Class) -> Result<Vec<u32>, M::Error> {
        let mut members = Vec::new();
        for first in (0..self.slab_count()).step_by(64) {
            let mut bits = self.read(self.layout.set_word(class, first));
            ensure!(
                bits == 0
                    || self.read(self.layout.summary_word(class, first)) >> (first / 64 % 64) & 1
                        != 0,
                "the summary of the set of {class:?} hides the slabs from {first}"
            );
            while bits != 0 {
                members.push(first + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
        let len = self.read(self.layout.header(class, Header::SetLen)) as i64;
        ensure!(
            members.len() as i64 == len && members.last() < Some(&self.slab_count()),
            "the set of {class:?} counts {len} slabs, but has {}, up to {:?}",
            members.len(),
            members.last()
        );
        Ok(members)
    }

    /// A slab's bitmap, first word first, with a bit set for each taken chunk.
    fn taken_bits(&self, slab: u32, shape: Shape) -> Result<Vec<u64>, M::Error> {
        let count = shape.bitmap_words() as usize;
        let start = self.layout.bitmap_end(slab, shape) - count * WORD_BYTES;
        let mut words = match shape.bitmap_in_slab {
            true => self.memory.slab_words(start, count)?,
            false => (0..count).map(|word| self.memory.word(start + word * WORD_BYTES)).collect(),
        };
        words.reverse();
        let flip = if self.states[slab as usize].polarity() { 0 } else { u64::MAX };
        for (first, word) in (0..).step_by(64).zip(&mut words) {
            *word = (*word ^ flip) & u64::MAX >> (64 - (shape.capacity - first).min(64));
        }
        Ok(words)
    }

    fn classes(&self) -> impl Iterator<Item = Class> + use<M> {
        (0..=self.largest_class().0).map(Class)
    }

    fn largest_class(&self) -> Class {
        let slab_shift = self.layout.slab_shift();
        Class::of(1 << (slab_shift - 1), slab_shift).expect("half a slab has a class")
    }

    fn shape(&self, class: Class) -> Shape {
        class.shape(self.layout.slab_shift(), self.table_bitmap_words)
    }

    fn slab_count(&self) -> u32 {
        self.states.len() as u32
    }

    fn control(&self, word: Control) -> u64 {
        self.read(self.layout.control(word))
    }

    fn read(&self, address: Address) -> u64 {
        self.memory.word(address.get())
    }
}

fn count_ones(words: &[u64]) -> u32 {
    words.iter().map(|word| word.count_ones()).sum()
}
