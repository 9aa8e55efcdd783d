//! The owner of a heap. It passes each call on to the type that does the work.

use std::{mem, sync::Arc};

use warpslab_device::{Element, HeapRef, List, internals::ElementType};

use crate::{
    driver::{Device, Stream},
    error::{Error, Exhaustion, Result},
    gather::{Column, Gatherer, LIST_BYTES},
    heap::{Storage, Upkeep, is_exiting, note_launch},
    launch::{
        argument::KernelArgument,
        module::{Grid, Kernel, Module},
    },
    memory::DeviceBuffer,
    reports::{CheckReport, Reporter, Snapshot, Statistics},
};

/// Memory that kernels allocate from. Dropping it waits for the GPU and frees every chunk.
///
/// While the main thread exits, a drop waits for no kernel and leaves the memory to the system. A
/// report that a variable asks for then waits up to 250 ms. No call changes the thread's current
/// context. A heap on the CPU cannot serve GPU code or be used in CUDA graphs.
#[derive(Debug)]
pub struct Heap {
    storage: Storage,
    gatherer: Gatherer,
    /// Tells the modules that it is bound to whether it is alive.
    life: Arc<()>,
}

impl Heap {
    /// The kernel argument for this heap: a `warpslab_heap_ref` in C, or a [`HeapRef`] in Rust.
    ///
    /// If kernels that warpslab has not seen may get it, the first call on a device waits for the
    /// GPU and raises its stack limit.
    pub fn raw_ref(&self) -> u64 {
        self.device().before_lending_a_heap();
        self.storage.handle()
    }

    /// The view through which threads allocate from a heap on the CPU.
    pub fn cpu_ref(&self) -> Result<HeapRef<'_>> {
        if self.device().is_gpu() {
            let message = format!("CPU threads cannot allocate from a heap on {}", self.device());
            return Err(Error::InvalidArgument(message));
        }
        // SAFETY: the heap is in host memory, and is borrowed for the view's lifetime.
        Ok(unsafe { HeapRef::from_raw(self.storage.handle()) })
    }

    /// Makes this the heap behind the module's `warpslab_malloc` and the other calls that name
    /// none. Bind while none of the module's kernels is running. It fails if the module's allocator
    /// is of another layout version than this crate.
    ///
    /// A borrowed module of Rust kernels also gets the stack that they need, and reports its panics.
    pub fn bind(&self, module: &Module) -> Result<()> {
        self.device().expect_same(module.device(), "the heap and the module")?;
        module.set_default_heap(self.storage.handle(), Arc::downgrade(&self.life))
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
        let stream = Stream::default_on(self.device());
        // SAFETY: passed on to the caller.
        self.around_launch(|| unsafe { kernel.launch_async(&stream, grid, arguments) })
    }

    /// Waits for the GPU. Then a heap that is filling up grows ahead of the next launch.
    ///
    /// If a kernel faulted after getting null, the error is [`Error::Exhausted`]. A checked heap
    /// gives [`Error::Misuse`] once for what it has caught since the last wait.
    /// Nulls from before the last successful wait are not blamed for a fault.
    pub fn synchronize(&self) -> Result<()> {
        self.around_launch(|| Ok(()))
    }

    /// The one place that sees every launch of a heap end, well or badly.
    pub(crate) fn around_launch(&self, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        note_launch();
        let ended = launch().and_then(|()| self.device().synchronize());
        self.storage.journal().expect_no_stranger()?;
        ended.map_err(|error| self.reporter().explain(error))?;
        self.reporter().settle_failures()?;
        self.upkeep().grow_ahead()?;
        self.reporter().settle_misuses()
    }

    /// Whether it was built to [catch misuse](crate::HeapBuilder::checked).
    pub fn is_checked(&self) -> bool {
        self.storage.is_checked()
    }

    /// The device that holds the heap.
    pub fn device(&self) -> &Device {
        self.storage.device()
    }

    /// The most memory that the heap uses, metadata included.
    pub fn limit(&self) -> u64 {
        self.storage.limit()
    }

    /// The size of a slab, which follows the limit. It is also the largest alignment.
    pub fn slab_bytes(&self) -> u64 {
        self.storage.slab_bytes()
    }

    /// How many chunks of `size` bytes the heap holds when it is empty and fully grown.
    /// Concurrent requests for several slabs each may leave gaps between them, and get fewer.
    pub fn capacity(&self, size: u64) -> u64 {
        self.storage.capacity(size)
    }

    /// Whether an address lies in one of the heap's slabs, in use or not.
    pub fn contains(&self, address: u64) -> bool {
        self.storage.contains(address)
    }

    /// The memory that the heap holds now, metadata included. This does not wait for the GPU.
    pub fn committed_bytes(&self) -> u64 {
        self.storage.committed_bytes()
    }
}

/// Changing the heap between launches.
impl Heap {
    /// Waits for the GPU, and grows the heap until at least `bytes` are committed. Kernels then
    /// get that much without waiting for the host, and the heap keeps it until a trim.
    ///
    /// No other thread may launch a kernel on this heap meanwhile.
    pub fn reserve(&mut self, bytes: u64) -> Result<()> {
        // SAFETY: `&mut self` rules out views and launches.
        unsafe { self.upkeep().reserve(bytes) }
    }

    /// Waits for the GPU, gives back every granule with no slab in use or cached, and returns how
    /// many bytes that was. Chunks do not move. A fixed heap gives nothing back, nor does one under
    /// one of NVIDIA's tools, where it could not grow again.
    /// The metadata stays, and the cached slabs are first packed together.
    ///
    /// No other thread may launch a kernel on this heap meanwhile.
    pub fn trim(&mut self) -> Result<u64> {
        self.gatherer.trim()?;
        // SAFETY: `&mut self` rules out views and launches.
        unsafe { self.upkeep().trim() }
    }

    /// Queues the freeing of every chunk, and returns before the GPU has done it. Memory stays
    /// committed. A CUDA graph can capture this. Outside a capture, a checked heap first waits for
    /// the stream, and keeps the misuses in its chunks for the next [`Self::synchronize`].
    ///
    /// Chunks that are live at a reset are not leaks. A checked heap's captured reset says once on
    /// standard error that it cannot examine them. Each replay keeps the misuses already caught.
    ///
    /// # Safety
    /// When the stream gets to the reset, no other stream or thread is using the heap. No chunk
    /// from before is used or freed afterwards.
    pub unsafe fn reset_async(&self, stream: &Stream) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            self.upkeep().reset_async(stream, || self.reporter().examine_before_reset(stream))
        }
    }

    /// Runs `body` as if the growth thread had stopped, for tests.
    #[doc(hidden)]
    pub fn with_growth_stopped<T>(&self, body: impl FnOnce() -> T) -> T {
        self.upkeep().with_growth_stopped(body)
    }

    /// Waits for the GPU, and makes each slab zero its bitmap when it is next opened. Benchmarks
    /// call this between launches, to measure what skipped zeroing gains.
    ///
    /// # Safety
    /// No other thread uses the heap meanwhile.
    #[doc(hidden)]
    pub unsafe fn forget_zeroed_bitmaps(&self) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.upkeep().forget_zeroed_bitmaps() }
    }
}

/// Reports.
impl Heap {
    /// Waits for the GPU and reads the counters. They are exact, unless other threads are using
    /// the heap meanwhile. The cost is one copy of the metadata.
    pub fn statistics(&self) -> Result<Statistics> {
        self.reporter().statistics()
    }

    /// Waits for the GPU and checks that the metadata agrees with itself: counts with bitmaps, and
    /// every slab in exactly one place. The answer is reliable only while no other
    /// thread is using the heap.
    pub fn validate(&self) -> Result<()> {
        self.reporter().validate()
    }

    /// Waits for the GPU and copies the metadata. Bitmaps in slabs are read when asked for.
    #[doc(hidden)]
    pub fn snapshot(&self) -> Result<Snapshot<'_>> {
        self.reporter().snapshot()
    }

    /// Waits for the GPU, and reports every request that the heap has refused, if there is one.
    /// This works after a kernel has faulted, too.
    ///
    /// A heap that is dropped prints a report of `HostSilent` or `UnderTool`, unless the program
    /// has already read it.
    pub fn exhaustion(&self) -> Option<Exhaustion> {
        self.reporter().exhaustion()
    }

    /// Waits for the GPU and lists the live chunks, and on a checked heap the misuses too. That
    /// copies the slabs in use to the host. The answer is reliable only while no other
    /// thread is using the heap.
    pub fn check(&self) -> Result<CheckReport> {
        self.reporter().check()
    }

    /// Waits for the GPU and draws the slabs by size class and fullness, as a self-contained SVG.
    /// The title may be any text.
    pub fn map_svg(&self, title: &str) -> Result<String> {
        self.reporter().map_svg(title)
    }

    /// Calls `step` for `steps` steps and then for twice as many, and fails with [`Error::Leak`]
    /// unless each one frees what it takes. No other thread may be using the heap.
    ///
    /// ```
    /// let heap = warpslab::Heap::new(&warpslab::Device::cpu())?;
    /// let outcome = heap.check_leak_bound(10, || heap.cpu_ref().map(|view| _ = view.malloc(64)));
    /// assert!(matches!(outcome, Err(warpslab::Error::Leak(_))));
    /// # Ok::<(), warpslab::Error>(())
    /// ```
    pub fn check_leak_bound<E: From<Error>>(
        &self,
        steps: u32,
        mut step: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        self.check_leak_bound_with(steps, || Ok(()), |()| step(), Ok)
    }

    /// As [`Self::check_leak_bound`], for a workload that keeps chunks from step to step. Each of
    /// the two runs has its own `setup` and `teardown`. Both must end their steps with the same
    /// number of live chunks in each size class, and their teardown with what the heap held at first.
    pub fn check_leak_bound_with<State, E: From<Error>>(
        &self,
        steps: u32,
        setup: impl FnMut() -> Result<State, E>,
        step: impl FnMut(&mut State) -> Result<(), E>,
        teardown: impl FnMut(State) -> Result<(), E>,
    ) -> Result<(), E> {
        self.reporter().check_leak_bound_with(steps, setup, step, teardown)
    }
}

/// Lists.
impl Heap {
    /// Copies the lists into one column, frees their chunks, and leaves the lists stale.
    ///
    /// It follows the stream's earlier work and waits for it, to learn the column's size. It returns
    /// with the copy queued. The heap's first call also loads the kernels, which waits for the whole
    /// GPU: gather no rows to have that done earlier.
    ///
    /// After [`Error::BadLists`] or [`Error::OutOfMemory`], the lists are as they were.
    ///
    /// # Safety
    /// Until the copy has run, the array stays alive and nothing else uses it or its chunks. A list's
    /// address is a chunk's start, and its elements are written. No two lists share a chunk, and none
    /// has had its chunk freed by way of a copy, or a reset: an ordinary heap does not always notice.
    pub unsafe fn gather<T: Element + 'static>(
        &self,
        stream: &Stream,
        lists: &DeviceBuffer<List<T>>,
    ) -> Result<Column<T>> {
        self.device().expect_same(lists.device(), "the heap and the lists")?;
        // SAFETY: passed on to the caller.
        unsafe { self.gather_raw(stream, lists.address(), (lists.bytes() / LIST_BYTES) as usize) }
    }

    /// As [`Self::gather`], for an array that another library allocated.
    ///
    /// # Safety
    /// As there, and the heap's device has `rows` lists at the address.
    pub unsafe fn gather_raw<T: Element>(
        &self,
        stream: &Stream,
        lists: u64,
        rows: usize,
    ) -> Result<Column<T>> {
        // SAFETY: passed on to the caller.
        unsafe { self.gather_as(stream, lists, rows as u64, ElementType::of::<T>()) }
    }

    /// Queues the freeing of the chunks of `rows` lists at an address, as after a failed
    /// [`Self::gather`], and leaves the lists stale. It passes over those that are not this heap's.
    ///
    /// # Safety
    /// As for [`Self::gather_raw`].
    pub unsafe fn free_lists(&self, stream: &Stream, lists: u64, rows: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.gatherer.free_lists(&self.storage, stream, lists, rows) }
    }

    /// # Safety
    /// As for [`Self::gather_raw`], and the result is read as `element` only.
    pub(crate) unsafe fn gather_as<T>(
        &self,
        stream: &Stream,
        lists: u64,
        rows: u64,
        element: ElementType,
    ) -> Result<Column<T>> {
        // SAFETY: passed on to the caller.
        unsafe { self.gatherer.gather(&self.storage, stream, lists, rows, element) }
    }
}

impl Heap {
    pub(super) fn owning(storage: Storage) -> Self {
        Self { storage, gatherer: Gatherer::default(), life: Arc::default() }
    }

    #[cfg(any(feature = "c-api", feature = "cuda", feature = "command"))]
    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    pub(crate) fn upkeep(&self) -> Upkeep<'_> {
        Upkeep::of(&self.storage)
    }

    pub(crate) fn reporter(&self) -> Reporter<'_> {
        Reporter::of(&self.storage)
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        let is_inherited = self.storage.is_inherited();
        if is_inherited
            || is_exiting() && self.device().is_gpu() && !self.reporter().can_end_during_exit()
        {
            if !is_inherited {
                self.reporter().report_unexplained_nulls();
            }
            // Kernels may still be using all of this, and the system is about to free it.
            self.storage.leak();
            return mem::forget(mem::take(&mut self.gatherer));
        }
        if self.storage.is_forgotten() {
            // Its module went with the context.
            mem::forget(mem::take(&mut self.gatherer));
        }
        // Before the fields go, because a kernel may still be waiting for the growth thread. An
        // error means that a kernel faulted, and then none is running.
        let _ = self.device().synchronize();
        self.reporter().report_at_end();
    }
}
