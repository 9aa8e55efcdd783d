//! The memory of a checked heap's list of freed chunks.

use warpslab_device::internals::quarantine::Quarantine;

use crate::{
    driver::{Device, Stream},
    error::Result,
    memory::DeviceBuffer,
};

#[derive(Debug)]
pub(crate) struct QuarantineList {
    words: DeviceBuffer<u64>,
    layout: Quarantine,
}

impl QuarantineList {
    pub fn new(device: &Device, heap_limit: u64) -> Result<Self> {
        let layout = Quarantine::for_heap(heap_limit);
        let words = DeviceBuffer::zeroed(device, layout.words())?;
        Ok(Self { layout: layout.at(words.address()), words })
    }

    pub fn layout(&self) -> Quarantine {
        self.layout
    }

    /// The addresses that the owners of its chunks got, in order.
    pub fn chunks(&self) -> Result<Vec<u64>> {
        Ok(self.chunks_among(self.words.to_vec()?))
    }

    /// The same, after the work of `stream` alone.
    ///
    /// # Safety
    /// When the stream gets to it, nothing is using the heap.
    pub unsafe fn chunks_on(&self, stream: &Stream) -> Result<Vec<u64>> {
        // SAFETY: the range is this list, and the rest is the caller's promise.
        let words = unsafe { stream.read_words(self.words.address(), self.layout.words()) }?;
        Ok(self.chunks_among(words))
    }

    fn chunks_among(&self, mut words: Vec<u64>) -> Vec<u64> {
        words.drain(..words.len() - self.layout.slots() as usize);
        words.retain(|&address| address != 0);
        words.sort_unstable();
        words
    }

    /// # Safety
    /// When the stream gets to it, the heap is alive and nothing is using it.
    pub unsafe fn clear_async(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the range is this list, and the rest is the caller's promise.
        unsafe { stream.zero_async(self.words.address(), self.words.bytes() as usize) }
    }
}
