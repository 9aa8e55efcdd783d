//! The heap validator: checks that the metadata of a heap at rest agrees with itself.

use std::fmt;

use warpslab_device::internals::cache::shard_count;
use warpslab_device::internals::class::{Class, Shape};
use warpslab_device::internals::geometry::Geometry;
use warpslab_device::internals::metadata::{Address, Control, Entry, Header, Layout, WHOLE_SLABS};
use warpslab_device::internals::slab::{Descriptor, Role, State};
use warpslab_device::internals::slot::{Delivery, Offer};
use warpslab_device::internals::stack::{END, Head};

const WORD_BYTES: usize = 8;
/// The part of the epoch, and of a stored refusal, that is not the version.
const EPOCH_LOW_FIELD: u64 = (1 << 24) - 1;

/// The first contradiction that the validator found in a heap.
///
/// The usual causes are a double free, a write outside a chunk, and a kernel that was still
/// running or was killed inside a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Corruption(String);

impl fmt::Display for Corruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the heap is corrupt: {}", self.0)
    }
}

impl std::error::Error for Corruption {}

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
    let mut validator =
        Validator { memory, layout, table_bitmap_words, states, census: Census::default() };
    validator.check_slabs()?;
    validator.check_unused_slabs()?;
    validator.check_counters()?;
    for class in validator.classes() {
        validator.check_hints(class)?;
    }
    for class in validator.classes().chain([WHOLE_SLABS]) {
        validator.check_refusal(class)?;
        let retired = validator.read(layout.header(class, Header::Allocations));
        validator.census.allocations = validator.census.allocations.wrapping_add(retired);
    }
    Ok(validator.census)
}

struct Validator<'a, M> {
    memory: &'a M,
    layout: Layout,
    table_bitmap_words: u32,
    states: Vec<State>,
    census: Census,
}

impl<M: HeapWords> Validator<'_, M> {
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

    /// A slab with a class has one set bit for each chunk that it counts.
    fn check_chunks(&mut self, slab: u32, class: Class) -> Result<(), M::Error> {
        let (state, shape) = (self.states[slab as usize], self.shape(class));
        let size = class.chunk_bytes();
        let bitmap = if shape.bitmap_in_slab {
            self.check_table_bitmap_is_clear(slab)?;
            if state.is_hollow() { Vec::new() } else { self.tail(slab, shape.bitmap_words())? }
        } else {
            self.table_bitmap(slab)
        };
        let set: u32 = bitmap.iter().map(|word| word.count_ones()).sum();
        ensure!(
            set == state.count(),
            "slab {slab} counts {} live chunks of {size} bytes, but its bitmap has {set}",
            state.count()
        );
        let highest =
            (0..).zip(&bitmap).filter_map(|(i, word)| Some(64 * i + word.checked_ilog2()?));
        ensure!(
            highest.last().is_none_or(|bit| bit < shape.capacity),
            "the bitmap of slab {slab} has a bit beyond its {} chunks",
            shape.capacity
        );
        ensure!(
            self.zero_tail(slab) <= shape.tail_words().into(),
            "slab {slab} takes bytes of its chunks to be zero"
        );
        self.census.live_chunks += u64::from(set);
        self.census.live_bytes += u64::from(set) * u64::from(size);
        self.census.allocations = self.census.allocations.wrapping_add(state.cursor());
        Ok(())
    }

    /// Any other slab has no count, and is zero wherever its next class would rely on that.
    fn check_classless(&self, slab: u32) -> Result<(), M::Error> {
        let state = self.states[slab as usize];
        let role = state.role();
        ensure!(
            state.count() == 0 && state.cursor() == 0 && !state.has(State::ACTIVE),
            "slab {slab} is {role:?}, but its state is {:#x}",
            state.0
        );
        self.check_table_bitmap_is_clear(slab)?;
        let words = self.zero_tail(slab);
        if words != 0 && !(role == Role::Unused && state.is_hollow()) {
            let fits = words <= (1 << self.layout.slab_shift()) / WORD_BYTES as u64;
            ensure!(
                role == Role::Unused
                    && fits
                    && self.tail(slab, words as u32)?.iter().all(|&word| word == 0),
                "slab {slab} is {role:?}, and its last {words} words are wrongly taken to be zero"
            );
        }
        Ok(())
    }

    fn check_table_bitmap_is_clear(&self, slab: u32) -> Result<(), M::Error> {
        ensure!(
            self.table_bitmap(slab).iter().all(|&word| word == 0),
            "slab {slab} has bits set in a bitmap that it does not use"
        );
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
        Ok(())
    }

    /// Hints may be stale, but name only slabs of this heap.
    fn check_hints(&self, class: Class) -> Result<(), M::Error> {
        self.members(class)?;
        for row in 0..self.layout.slot_rows() {
            for batch in 0..self.layout.ring_len() {
                let delivery = Delivery(self.read(self.layout.ring(class, row, batch)));
                if let Offer::Slab(slab) = delivery.offer() {
                    ensure!(slab < self.slab_count(), "{class:?} offers no such slab: {slab}");
                }
            }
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

    /// The bitmap words in a slab's table entry, first word first.
    fn table_bitmap(&self, slab: u32) -> Vec<u64> {
        let end = self.layout.bitmap_end(slab, Shape { capacity: 0, bitmap_in_slab: false });
        // A slab of under 64 bytes keeps its one word here on any platform.
        let words = 1..=self.table_bitmap_words.max(1) as usize;
        words.map(|word| self.memory.word(end - word * WORD_BYTES)).collect()
    }

    /// The last `words` words of a slab, from its end downwards as a bitmap runs.
    fn tail(&self, slab: u32, words: u32) -> Result<Vec<u64>, M::Error> {
        let start = self.layout.slab_start(slab + 1) - words as usize * WORD_BYTES;
        let mut tail = self.memory.slab_words(start, words as usize)?;
        tail.reverse();
        Ok(tail)
    }

    fn zero_tail(&self, slab: u32) -> u64 {
        self.read(self.layout.entry(slab, Entry::ZeroTail)).saturating_sub(1)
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
