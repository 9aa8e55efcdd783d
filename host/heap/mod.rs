//! The owner of a heap.
//!
//! | Module | Job |
//! |---|---|
//! | `builder` | choosing a heap's memory and geometry |
//! | `gpu_ref` | its handle, for other libraries' launches |
//! | `image` | the host's copy of the metadata |
//! | `granules` | which slabs have memory |
//! | `growth` | answering kernels that ask for more |
//! | `give_back` | returning unused memory while kernels may run |
//! | `service` | the threads that do those two |
//! | `exit` | knowing that the process is ending |
//! | `upkeep` | reserve, trim and reset |

mod argument;
mod builder;
#[cfg(feature = "cuda")]
mod cust_interop;
mod exit;
mod give_back;
mod gpu_ref;
mod granules;
mod growth;
mod image;
mod service;
mod upkeep;

use std::{
    mem, process,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

pub use builder::HeapBuilder;
pub(crate) use exit::is_exiting;
pub use gpu_ref::GpuHeapRef;
pub(crate) use service::note_launch;
use warpslab_device::{
    HeapRef,
    internals::{
        geometry::Geometry,
        guard,
        metadata::{Control, Layout},
    },
};

use self::{image::Image, service::ServedHeap};
use crate::{
    diagnose::{Journal, QuarantineList},
    driver::{Device, Stream, host_pointer},
    error::{Error, LimitSource, Result},
    gather::Gatherer,
    launch::{
        argument::KernelArgument,
        module::{Grid, Kernel, Module},
    },
    memory::{DeviceBuffer, observe::observe_words, shared_page::SharedPage},
    tool::Tool,
};

/// Memory that kernels allocate from. Dropping it waits for the GPU and frees every chunk.
#[derive(Debug)]
pub struct Heap {
    device: Device,
    geometry: Geometry,
    layout: Layout,
    limit: u64,
    pub(crate) limit_source: LimitSource,
    /// The tool under which this growing heap committed its memory beforehand.
    pub(crate) tool: Option<Tool>,
    /// A forked child inherits the value, but neither the GPU nor the threads.
    process: u32,
    memory: Memory,
    image: Arc<Image>,
    /// The words that running kernels share with the host.
    mailbox: Arc<SharedPage>,
    journal: Arc<Journal>,
    /// Only a checked heap has one.
    quarantine: Option<QuarantineList>,
    gatherer: Gatherer,
    /// Tells the modules that it is bound to whether it is alive.
    life: Arc<()>,
}

#[derive(Debug)]
enum Memory {
    Growing(ServedHeap),
    /// The allocation is the heap's own, an arena's, or, if there is none, the caller's.
    Fixed {
        _allocation: Option<Arc<DeviceBuffer<u8>>>,
    },
}

impl Heap {
    /// A heap that starts small and grows as needed, up to all of the device's memory or
    /// `WARPSLAB_HEAP_BYTES`.
    pub fn new(device: &Device) -> Result<Self> {
        Self::builder(device).build()
    }

    /// Starts to describe any other heap.
    pub fn builder(device: &Device) -> HeapBuilder {
        HeapBuilder::new(device)
    }

    /// The kernel argument for this heap: a `warpslab_heap_ref` in C, or a [`HeapRef`] in Rust.
    ///
    /// If kernels that warpslab has not seen may get it, the first call on a device waits for the
    /// GPU and raises its stack limit.
    pub fn raw_ref(&self) -> u64 {
        self.device.before_lending_a_heap();
        self.handle()
    }

    /// The same for our own use.
    pub(crate) fn handle(&self) -> u64 {
        self.layout.0
    }

    /// The view through which threads allocate from a heap on the CPU.
    pub fn cpu_ref(&self) -> Result<HeapRef<'_>> {
        if self.device.is_gpu() {
            let message = format!("CPU threads cannot allocate from a heap on {}", self.device);
            return Err(Error::InvalidArgument(message));
        }
        // SAFETY: the heap is in host memory, and is borrowed for the view's lifetime.
        Ok(unsafe { HeapRef::from_raw(self.handle()) })
    }

    /// Makes this the heap behind the module's `warpslab_malloc` and the other calls that name
    /// none. Bind while none of the module's kernels is running. It fails if the module's allocator
    /// is of another layout version than this crate.
    ///
    /// A borrowed module of Rust kernels also gets the stack that they need, and reports its panics.
    pub fn bind(&self, module: &Module) -> Result<()> {
        self.device.expect_same(module.device(), "the heap and the module")?;
        module.set_default_heap(self.handle(), Arc::downgrade(&self.life))
    }

    /// Launches a kernel on the default stream, and then does as [`Self::synchronize`].
    ///
    /// # Safety
    /// As for [`Kernel::launch_async`].
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        grid: Grid,
        arguments: &[&dyn KernelArgument],
    ) -> Result<()> {
        let stream = Stream::default_on(&self.device);
        // SAFETY: passed on to the caller.
        self.around_launch(|| unsafe { kernel.launch_async(&stream, grid, arguments) })
    }

    /// Waits for the GPU. Then a heap that is filling up grows ahead of the next launch.
    ///
    /// If a kernel faulted after getting null, the error is [`Error::Exhausted`]. A checked heap
    /// gives [`Error::Misuse`] once for what it has caught since the last wait.
    pub fn synchronize(&self) -> Result<()> {
        self.around_launch(|| Ok(()))
    }

    /// The one place that sees every launch of a heap end, well or badly.
    pub(crate) fn around_launch(&self, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        note_launch();
        let ended = launch().and_then(|()| self.device.synchronize());
        self.journal.expect_no_stranger()?;
        ended.map_err(|error| self.explain(error))?;
        self.settle_failures()?;
        self.grow_ahead()?;
        self.settle_misuses()
    }

    /// Whether it was built to [catch misuse](HeapBuilder::checked).
    pub fn is_checked(&self) -> bool {
        self.layout.is_checked()
    }

    /// The device that holds the heap.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The most memory that the heap uses, metadata included.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The size of a slab, which follows the limit. It is also the largest alignment.
    pub fn slab_bytes(&self) -> u64 {
        self.geometry.slab_bytes() as u64
    }

    /// How many chunks of `size` bytes the heap holds when it is empty and fully grown.
    /// Concurrent requests for several slabs each may leave gaps between them, and get fewer.
    pub fn capacity(&self, size: u64) -> u64 {
        let size = match self.is_checked() && size != 0 {
            true => guard::padded_size(size as usize, 1, self.layout.slab_shift()),
            false => size as usize,
        };
        self.geometry.capacity(size) as u64
    }

    /// Whether an address lies in one of the heap's slabs, in use or not.
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.layout.base() as u64) < self.geometry.all_slabs_bytes() as u64
    }

    /// The memory that the heap holds now, metadata included. This does not wait for the GPU.
    pub fn committed_bytes(&self) -> u64 {
        match &self.memory {
            Memory::Growing(served) => served.growth().committed_bytes(),
            Memory::Fixed { .. } => self.limit,
        }
    }

    /// Whether the heap's context has been destroyed or reset. From then on, nothing enters it.
    #[cfg(feature = "c-api")]
    pub(crate) fn context_is_lost(&self) -> bool {
        let lost = self.device.context().filter(|_| self.mailbox.is_forgotten());
        lost.inspect(|context| context.mark_lost()).is_some()
    }

    pub(crate) fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// The chunks that are freed but held back from the allocator, in order.
    pub(crate) fn quarantined_chunks(&self) -> Result<Vec<u64>> {
        self.quarantine.as_ref().map_or(Ok(Vec::new()), QuarantineList::chunks)
    }

    pub(crate) fn gatherer(&self) -> &Gatherer {
        &self.gatherer
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.journal
    }

    pub(crate) fn read_control(&self, word: Control) -> Result<u64> {
        // SAFETY: this is one word of the metadata.
        Ok(unsafe { self.read_words(self.layout.control(word).get(), 1) }?[0])
    }

    /// Sets a word that only the host writes, and that guards no other memory.
    pub(crate) fn write_control(&self, word: Control, value: u64) -> Result<()> {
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
    pub(crate) unsafe fn read_words(&self, address: usize, count: usize) -> Result<Vec<u64>> {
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
}

impl Drop for Heap {
    fn drop(&mut self) {
        let is_inherited = self.process != process::id();
        if is_inherited || is_exiting() && self.device.is_gpu() && !self.can_end_during_exit() {
            if !is_inherited {
                self.report_unexplained_nulls();
            }
            // Kernels may still be using all of this, and the system is about to free it.
            let memory = mem::replace(&mut self.memory, Memory::Fixed { _allocation: None });
            let shared = (self.image.clone(), self.mailbox.clone(), self.journal.clone());
            return mem::forget((
                memory,
                shared,
                self.quarantine.take(),
                mem::take(&mut self.gatherer),
            ));
        }
        if self.mailbox.is_forgotten() {
            // Its module went with the context.
            mem::forget(mem::take(&mut self.gatherer));
        }
        // Before the fields go, because a kernel may still be waiting for the growth thread. An
        // error means that a kernel faulted, and then none is running.
        let _ = self.device.synchronize();
        self.report_at_end();
    }
}
