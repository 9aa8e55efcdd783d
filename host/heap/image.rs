//! The host's copy of a heap's metadata. The allocator's own code edits it, and it is then copied
//! to the device, so creating, trimming and resetting a heap need no kernel.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use warpslab_device::internals::{
    Native, RawHeap, Setup,
    geometry::Geometry,
    metadata::{Address, Control, Entry, Layout},
};

use crate::{
    driver::{Device, Stream},
    error::Result,
    memory::shared_page::SharedPage,
};

const WORD_BYTES: usize = size_of::<u64>();
/// A new heap's metadata is cleared from a pinned buffer of this many zero words.
const ZERO_WORDS: usize = 32 << 10;

/// Its words are relaxed: one thread uses it at a time, ordered by `&mut Heap` or by a stream.
#[derive(Debug)]
pub(super) struct Image {
    /// Most of it stays untouched and unpinned until a trim or a reset needs it.
    memory: SharedPage,
    /// Kept, since the driver may wait for running kernels when it is given back.
    zeros: SharedPage,
    geometry: Geometry,
    setup: Setup,
    /// Where the real metadata starts.
    device_start: u64,
}

impl Image {
    pub fn new(device: &Device, geometry: Geometry, layout: Layout, setup: Setup) -> Result<Self> {
        // The copy ends at a multiple of 4096, as a layout requires.
        let words = geometry.metadata_bytes().next_multiple_of(4096) / WORD_BYTES;
        Ok(Self {
            memory: SharedPage::unpinned(device, words)?,
            zeros: SharedPage::new(device, ZERO_WORDS.min(words))?,
            geometry,
            setup,
            device_start: (layout.base() - geometry.metadata_bytes()) as u64,
        })
    }

    /// The copy as a heap. Only its upkeep calls may be used, since it has no slabs.
    pub fn heap(&self) -> RawHeap<Native> {
        let end = self.words().as_ptr_range().end.expose_provenance();
        // SAFETY: the words below `end` are metadata of this geometry.
        unsafe { RawHeap::new(self.geometry.layout(end)) }
    }

    pub fn cache_slabs(&self) -> u32 {
        self.setup.cache_slabs
    }

    /// Keeps kernels from waiting for more than a reserve of `bytes` while that has room.
    pub fn note_reserve(&self, bytes: u64) {
        let slabs_offset =
            self.geometry.metadata_bytes().next_multiple_of(self.geometry.slab_bytes());
        let slabs = bytes.saturating_sub(slabs_offset as u64) / self.geometry.slab_bytes() as u64;
        self.control(Control::ReservedSlabs).store(slabs, Relaxed);
    }

    pub fn control(&self, word: Control) -> &AtomicU64 {
        &self.words()[self.index_of(word)]
    }

    pub fn entry(&self, slab: u32, word: Entry) -> &AtomicU64 {
        &self.words()[self.index_at(self.heap().layout().entry(slab, word))]
    }

    /// Makes the copy that of an empty heap, of which these slabs are committed.
    pub fn format(&self, committed: impl IntoIterator<Item = Range<u32>>) {
        if self.control(Control::SlabCount).load(Relaxed) != 0 {
            self.words().iter().for_each(|word| word.store(0, Relaxed));
        }
        // SAFETY: the words are zero, and the heap keeps the setup's mailbox alive.
        unsafe { self.heap().format(self.setup) };
        committed.into_iter().for_each(|slabs| self.add_slabs(slabs));
    }

    /// Adds slabs that are committed on the device, as far as the copy lacks them.
    pub fn add_slabs(&self, slabs: Range<u32>) {
        if !slabs.is_empty() {
            assert!(slabs.end <= self.geometry.slab_count());
            // SAFETY: this touches only the slabs' metadata, which lies in the copy.
            unsafe { self.heap().add_slabs(slabs.start, slabs.len() as u32, None) };
        }
    }

    /// # Safety
    /// Nothing is using the heap.
    pub unsafe fn download(&self, device: &Device) -> Result<()> {
        // SAFETY: this is the heap's metadata, and by the caller's promise it is at rest.
        let values: Vec<u64> = unsafe { device.read(self.device_start, self.words().len()) }?;
        (self.words().iter().zip(values)).for_each(|(word, value)| word.store(value, Relaxed));
        Ok(())
    }

    /// # Safety
    /// Nothing is using the heap.
    pub unsafe fn upload(&self, device: &Device) -> Result<()> {
        let stream = Stream::default_on(device);
        // SAFETY: passed on to the caller, and the copy ends before this returns.
        unsafe { self.upload_async(&stream, &[]) }?;
        stream.synchronize()
    }

    /// Does as [`Self::upload`] for an image that has just been formatted, and touches only the
    /// little of it that is not zero. A fill would take multiprocessors, and so wait for kernels.
    ///
    /// # Safety
    /// Nothing is using the heap.
    pub unsafe fn upload_new(&self, stream: &Stream) -> Result<()> {
        let (words, zeros) = (self.words(), &self.zeros);
        let write = |first: usize, from: &[AtomicU64]| {
            // SAFETY: this is part of the metadata, and the copy ends before this returns.
            unsafe { stream.write_async(self.device_start + (first * WORD_BYTES) as u64, from) }
        };
        let slabs =
            (self.control(Control::Extent).load(Relaxed) as u32).max(self.setup.cache_slabs);
        let index = |address| (address - words.as_ptr().addr()) / WORD_BYTES;
        let queued = (0..words.len())
            .step_by(ZERO_WORDS)
            .try_for_each(|first| {
                write(first, &zeros.words()[..ZERO_WORDS.min(words.len() - first)])
            })
            .and_then(|()| {
                self.heap().layout().formatted_spans(slabs).into_iter().try_for_each(|span| {
                    write(index(span.start), &words[index(span.start)..index(span.end)])
                })
            });
        stream.synchronize().and(queued)
    }

    /// Lets a stream copy from the image at any later time.
    pub fn pin(&self) -> Result<()> {
        self.memory.pin()
    }

    /// Queues a copy, in order of address, of all but the `kept` words.
    ///
    /// # Safety
    /// When the stream gets to it, the heap is alive and nothing is using it.
    pub unsafe fn upload_async(&self, stream: &Stream, kept: &[Control]) -> Result<()> {
        let words = self.words();
        let mut stops: Vec<_> = kept.iter().map(|&word| self.index_of(word)).collect();
        stops.push(words.len());
        stops.sort_unstable();
        let mut first = 0;
        for stop in stops {
            let address = self.device_start + (first * WORD_BYTES) as u64;
            // SAFETY: this is part of the heap's metadata, and the rest is the caller's promise.
            unsafe { stream.write_async(address, &words[first..stop]) }?;
            first = stop + 1;
        }
        Ok(())
    }

    fn words(&self) -> &[AtomicU64] {
        let all = self.memory.words();
        &all[all.len() - self.geometry.metadata_bytes() / WORD_BYTES..]
    }

    fn index_of(&self, word: Control) -> usize {
        self.index_at(self.heap().layout().control(word))
    }

    fn index_at(&self, address: Address) -> usize {
        (address.get() - self.words().as_ptr().addr()) / WORD_BYTES
    }
}
