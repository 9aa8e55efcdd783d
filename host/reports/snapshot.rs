//! A copy of a heap's metadata, which statistics, the validator and reports share.

use std::sync::RwLockReadGuard;

use warpslab_device::internals::{
    Native, Platform,
    class::{Class, Shape},
    geometry::Geometry,
    metadata::{Address, Control, Entry, Header, Layout},
    slab::{Descriptor, Role, State},
};

use super::reporter::Reporter;
use crate::{
    driver::Stream,
    error::{Error, Result},
    heap::{
        Storage,
        leases::Leases,
        validate::{HeapWords, validate},
    },
};

const WORD_BYTES: usize = size_of::<u64>();

/// A heap's metadata at one moment. It is consistent only if nothing was using the heap.
pub struct Snapshot<'heap> {
    heap: &'heap Storage,
    /// What the copies go through, if not the default stream.
    stream: Option<&'heap Stream>,
    _slabs_stay: Option<RwLockReadGuard<'heap, ()>>,
    geometry: Geometry,
    layout: Layout,
    /// In order of address.
    metadata: Vec<u64>,
    leases: Leases,
}

impl<'heap> Reporter<'heap> {
    /// [`Heap::validate`](crate::Heap::validate).
    pub fn validate(&self) -> Result<()> {
        let snapshot = self.snapshot()?;
        let (geometry, base) = (snapshot.geometry, snapshot.layout.base());
        validate(&Validated(&snapshot), geometry, base, Native::TABLE_BITMAP_WORDS).map(drop)
    }

    /// Waits for the GPU and copies the metadata.
    pub fn snapshot(&self) -> Result<Snapshot<'heap>> {
        self.heap.device().synchronize().map_err(|error| self.explain(error))?;
        Snapshot::take(self.heap, None)
    }

    /// The same, but this and its later reads wait for `stream` alone.
    ///
    /// # Safety
    /// Nothing else uses the heap while the snapshot lives.
    pub(super) unsafe fn snapshot_on<'a>(&'a self, stream: &'a Stream) -> Result<Snapshot<'a>> {
        Snapshot::take(self.heap, Some(stream))
    }
}

/// Private, since it reads whatever address it is given.
struct Validated<'a>(&'a Snapshot<'a>);

impl HeapWords for Validated<'_> {
    type Error = Error;

    fn word(&self, address: usize) -> u64 {
        self.0.metadata[self.0.index_of(address)]
    }

    fn slab_words(&self, address: usize, count: usize) -> Result<Vec<u64>> {
        // SAFETY: the validator asks only for words of committed slabs.
        unsafe { self.0.read_words(address, count) }
    }
}

impl<'heap> Snapshot<'heap> {
    fn take(heap: &'heap Storage, stream: Option<&'heap Stream>) -> Result<Self> {
        let (geometry, layout) = (heap.geometry(), Layout(heap.handle()));
        let _slabs_stay = heap.keep_slabs();
        let mut snapshot = Self {
            heap,
            stream,
            _slabs_stay,
            geometry,
            layout,
            metadata: Vec::new(),
            leases: Leases::default(),
        };
        let (start, bytes) = (layout.base() - geometry.metadata_bytes(), geometry.metadata_bytes());
        // SAFETY: this is the metadata.
        snapshot.metadata = unsafe { snapshot.read_words(start, bytes / WORD_BYTES) }?;
        snapshot.leases = Leases::read(layout, Native::TABLE_BITMAP_WORDS, |at| snapshot.word(at));
        Ok(snapshot)
    }

    /// # Safety
    /// The words are the heap's metadata, or lie in one of its committed slabs.
    pub(super) unsafe fn read_words(&self, address: usize, count: usize) -> Result<Vec<u64>> {
        // SAFETY: the caller's promise, and with a stream that of `snapshot_on`.
        unsafe {
            match self.stream {
                Some(stream) => stream.read_words(address as u64, count),
                None => self.heap.read_words(address, count),
            }
        }
    }

    /// The size and number of the slabs.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Where each word lies.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Any metadata word.
    pub fn word(&self, address: Address) -> u64 {
        self.metadata[self.index_of(address.get())]
    }

    /// A heap-wide word.
    pub fn control(&self, word: Control) -> u64 {
        self.word(self.layout.control(word))
    }

    /// A word of a class.
    pub fn header(&self, class: Class, word: Header) -> u64 {
        self.word(self.layout.header(class, word))
    }

    /// A slab's state.
    pub fn state(&self, slab: u32) -> State {
        State(self.word(self.layout.entry(slab, Entry::State)))
    }

    /// How many of the chunks that a slab counts are live, and not still in a slot.
    pub fn live_chunks(&self, slab: u32) -> u32 {
        self.state(slab).count().saturating_sub(self.leases.of(slab).chunks)
    }

    /// Whether a slab has no live chunk and its contents may be gone, so that they must not be read.
    pub fn is_hollow(&self, slab: u32) -> bool {
        let state = self.state(slab);
        state.is_marked() && state.holds_only(self.leases.of(slab).chunks)
    }

    /// A slab's descriptor.
    pub fn descriptor(&self, slab: u32) -> Descriptor {
        Descriptor(self.word(self.layout.descriptor(slab)))
    }

    /// Every slab with its state, absent ones too.
    pub fn slabs(&self) -> impl Iterator<Item = (u32, State)> {
        (0..self.geometry.slab_count()).map(|slab| (slab, self.state(slab)))
    }

    /// The live chunks of a slab of this shape: chunk `i` has bit `i % 64` of word `i / 64`. It is empty
    /// if the slab is absent or hollow, or no slab can have that shape.
    pub fn bitmap(&self, slab: u32, shape: Shape) -> Result<Vec<u64>> {
        let count = shape.bitmap_words() as usize;
        let room = match shape.bitmap_in_slab {
            true => self.geometry.slab_bytes() / WORD_BYTES,
            false => Native::TABLE_BITMAP_WORDS as usize,
        };
        if count > room || self.state(slab).is(Role::Absent) || self.is_hollow(slab) {
            return Ok(Vec::new());
        }
        let start = self.layout.bitmap_end(slab, shape) - count * WORD_BYTES;
        let mut words = match shape.bitmap_in_slab {
            // SAFETY: as just checked, the words lie in a committed slab.
            true => unsafe { self.read_words(start, count) }?,
            false => self.metadata[self.index_of(start)..][..count].to_vec(),
        };
        words.reverse();
        if !self.state(slab).polarity() {
            words.iter_mut().for_each(|word| *word = !*word);
        }
        for index in self.leases.of(slab).fresh.chain(shape.capacity..64 * count as u32) {
            if let Some(word) = words.get_mut(index as usize / 64) {
                *word &= !(1 << (index % 64));
            }
        }
        Ok(words)
    }

    fn index_of(&self, address: usize) -> usize {
        self.metadata.len() - (self.layout.base() - address) / WORD_BYTES
    }
}
