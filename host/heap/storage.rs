//! The memory that a heap holds, and access to its words.

use std::{
    mem, process,
    sync::{
        Arc, PoisonError, RwLockReadGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use warpslab_device::internals::{
    geometry::Geometry,
    guard,
    metadata::{Control, Layout},
};

use super::{
    growth::{Growth, lock},
    image::Image,
    journal::Journal,
    quarantine::QuarantineList,
    service::ServedHeap,
};
use crate::{
    driver::{Device, host_pointer},
    error::{LimitSource, Result},
    memory::{DeviceBuffer, observe::observe_words, shared_page::SharedPage},
    tool::Tool,
};

/// Everything that a heap's kernels can reach. Its owner waits for them before it drops this.
#[derive(Debug)]
pub(crate) struct Storage {
    pub(super) device: Device,
    pub(super) geometry: Geometry,
    pub(super) layout: Layout,
    pub(super) limit: u64,
    pub limit_source: LimitSource,
    /// The tool under which this growing heap committed its memory beforehand.
    pub tool: Option<Tool>,
    /// A forked child inherits the value, but neither the GPU nor the threads.
    pub(super) process: u32,
    pub(super) memory: Memory,
    pub(super) image: Arc<Image>,
    /// The words that running kernels share with the host.
    pub(super) mailbox: Arc<SharedPage>,
    pub(super) journal: Arc<Journal>,
    /// Only a checked heap has one.
    pub(super) quarantine: Option<QuarantineList>,
}

#[derive(Debug)]
pub(super) enum Memory {
    Growing(ServedHeap),
    /// The allocation is the heap's own, an arena's, or, if there is none, the caller's.
    Fixed {
        _allocation: Option<Arc<DeviceBuffer<u8>>>,
    },
}

impl Storage {
    pub fn is_checked(&self) -> bool {
        self.layout.is_checked()
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn slab_bytes(&self) -> u64 {
        self.geometry.slab_bytes() as u64
    }

    pub fn capacity(&self, size: u64) -> u64 {
        let size = match self.is_checked() && size != 0 {
            true => guard::padded_size(size as usize, 1, self.layout.slab_shift()),
            false => size as usize,
        };
        self.geometry.capacity(size) as u64
    }

    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.layout.base() as u64) < self.geometry.all_slabs_bytes() as u64
    }

    pub fn committed_bytes(&self) -> u64 {
        match &self.memory {
            Memory::Growing(served) => served.growth().committed_bytes(),
            Memory::Fixed { .. } => self.limit,
        }
    }

    /// The kernel argument for this heap.
    pub fn handle(&self) -> u64 {
        self.layout.0
    }

    /// Whether the heap's context has been destroyed or reset. From then on, nothing enters it.
    #[cfg(feature = "c-api")]
    pub fn context_is_lost(&self) -> bool {
        let lost = self.device.context().filter(|_| self.mailbox.is_forgotten());
        lost.inspect(|context| context.mark_lost()).is_some()
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// The chunks that are freed but held back from the allocator, in order.
    pub fn quarantined_chunks(&self) -> Result<Vec<u64>> {
        self.quarantine.as_ref().map_or(Ok(Vec::new()), QuarantineList::chunks)
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn read_control(&self, word: Control) -> Result<u64> {
        // SAFETY: this is one word of the metadata.
        Ok(unsafe { self.read_words(self.layout.control(word).get(), 1) }?[0])
    }

    /// Sets a word that only the host writes, and that guards no other memory.
    pub fn write_control(&self, word: Control, value: u64) -> Result<()> {
        let address = self.layout.control(word).get() as u64;
        if self.device.is_gpu() {
            // SAFETY: this is one aligned word of the metadata, which kernels only load.
            return unsafe { self.device.write(address, &[value]) };
        }
        // SAFETY: this is one word of the metadata, which threads access only atomically.
        unsafe { AtomicU64::from_ptr(host_pointer(address).cast()) }.store(value, Relaxed);
        Ok(())
    }

    /// `count` words, in order of address.
    ///
    /// # Safety
    /// They are the heap's metadata, or a bitmap in one of its committed slabs.
    pub unsafe fn read_words(&self, address: usize, count: usize) -> Result<Vec<u64>> {
        if self.device.is_gpu() {
            // SAFETY: the caller names memory of this heap. The driver copies whatever is there.
            return unsafe { self.device.read(address as u64, count) };
        }
        if self.contains(address as u64) {
            return observe_words(address as u64, count);
        }
        // SAFETY: the caller names metadata of this heap, which other threads access only atomically.
        let words = unsafe {
            std::slice::from_raw_parts(host_pointer(address as u64).cast::<AtomicU64>(), count)
        };
        // Relaxed: whatever brought the heap to rest has ordered its words before this.
        Ok(words.iter().map(|word| word.load(Relaxed)).collect())
    }

    /// What the heap held when the device last had no more for it.
    pub fn bytes_at_denial(&self) -> Option<u64> {
        lock(&self.growth()?.ledger).bytes_at_denial
    }

    /// Keeps the heap from giving memory back by itself, so that its slabs can be read.
    pub fn keep_slabs(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.growth().map(|growth| growth.slabs_stay.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn growth(&self) -> Option<&Growth> {
        match &self.memory {
            Memory::Growing(served) => Some(served.growth()),
            Memory::Fixed { .. } => None,
        }
    }

    pub fn quarantine(&self) -> Option<&QuarantineList> {
        self.quarantine.as_ref()
    }

    /// Whether this process is a forked child of the one that made it.
    pub fn is_inherited(&self) -> bool {
        self.process != process::id()
    }

    /// Whether the driver has forgotten its memory, as it does when the context ends.
    pub fn is_forgotten(&self) -> bool {
        self.mailbox.is_forgotten()
    }

    /// Keeps the drop from freeing anything.
    pub fn leak(&mut self) {
        let memory = mem::replace(&mut self.memory, Memory::Fixed { _allocation: None });
        let shared = (self.image.clone(), self.mailbox.clone(), self.journal.clone());
        mem::forget((memory, shared, self.quarantine.take()));
    }
}
