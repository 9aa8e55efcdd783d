//! Choosing a heap's memory and geometry.

use std::{sync::Arc, time::Duration};

use warpslab_device::internals::geometry::{Geometry, MAX_SLAB_BYTES};

use super::heap::Heap;
use crate::{
    driver::Device,
    error::{Error, LimitSource, Result},
    heap::{
        Storage,
        assembly::{Backing, Policy},
        granules::{Granules, LARGEST_GRANULE_BYTES},
        placement::{LARGEST_LIMIT, Placement, check_limit, check_reserve},
    },
    memory::{DeviceArena, DeviceBuffer, address_range::AddressRange},
    settings::Settings,
    tool::Tool,
};

/// A growing heap starts with at most this, or an eighth of its limit.
const INITIAL_BYTES: u64 = 16 << 20;
/// But where its metadata takes most of that, it gets this much of slabs besides.
const LEAST_INITIAL_SLAB_BYTES: u64 = 8 << 20;
const DEFAULT_GROWTH_TIMEOUT: Duration = Duration::from_secs(10);
/// Under a tool a heap starts with a quarter of the free memory, up to this. ncu copies it for each
/// kernel, which takes half a second.
const MOST_BYTES_UNDER_A_TOOL: u64 = 16 << 30;

/// The settings of a [`Heap`] that is yet to be built.
#[derive(Clone, Debug)]
#[must_use]
pub struct HeapBuilder {
    device: Device,
    limit: Option<u64>,
    reserve: Option<u64>,
    /// Bytes of slabs to commit at once, if the device has them.
    hoped_for: u64,
    fixed: bool,
    policy: Policy,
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
}

impl HeapBuilder {
    fn new(device: &Device) -> Self {
        let settings = Settings::get();
        Self {
            device: device.clone(),
            limit: settings.heap_bytes,
            reserve: None,
            hoped_for: 0,
            fixed: settings.fixed,
            policy: Policy {
                limit_source: LimitSource::Environment,
                cache_cap: settings.cache_cap_bytes,
                growth_timeout: settings.growth_timeout.unwrap_or(DEFAULT_GROWTH_TIMEOUT),
                trap_on_failure: settings.trap_on_failure,
                checked: settings.checked,
            },
        }
    }

    /// The most memory that the heap may use, metadata included, from 64 KiB up. The default is
    /// `WARPSLAB_HEAP_BYTES`, or else all of the device's memory.
    pub fn limit(mut self, bytes: u64) -> Self {
        (self.limit, self.policy.limit_source) = (Some(bytes), LimitSource::Program);
        self
    }

    /// A limit that has room for `bytes` of slabs beside their metadata.
    #[cfg(feature = "c-api")]
    pub(crate) fn limit_for_usable(mut self, bytes: u64) -> Self {
        use crate::heap::placement::SMALLEST_LIMIT;

        let bytes = bytes.clamp(SMALLEST_LIMIT, LARGEST_LIMIT / 2);
        let slab_bytes = Geometry::slab_bytes_for(bytes as usize) as u64;
        let has_room = |&limit: &u64| {
            Placement::within(0, limit)
                .is_ok_and(|at| at.geometry.all_slabs_bytes() as u64 >= bytes)
        };
        self.limit =
            (bytes.next_multiple_of(slab_bytes)..).step_by(slab_bytes as usize).find(has_room);
        self.policy.limit_source = LimitSource::CudaLimit;
        self
    }

    /// Makes `bytes` of slabs part of the reserve, if the device has room for them.
    #[cfg(feature = "c-api")]
    pub(crate) fn hope_for(mut self, bytes: u64) -> Self {
        self.hoped_for = bytes;
        self
    }

    /// What a growing heap commits at once, metadata included, and keeps until a trim. Kernels get
    /// that much without waiting for the host. The default is `WARPSLAB_RESERVE_BYTES`, or else about
    /// 16 MiB.
    pub fn reserve(mut self, bytes: u64) -> Self {
        self.reserve = Some(bytes);
        self
    }

    /// Commits the whole limit at once. Such a heap needs no host thread, and never waits. The
    /// default is `WARPSLAB_FIXED`, or else no.
    pub fn fixed(mut self) -> Self {
        self.fixed = true;
        self
    }

    /// How many bytes of empty slabs the cache may hold, where 0 means all. The default is
    /// `WARPSLAB_CACHE_CAP_BYTES`, or else 64 MiB or an eighth of the heap, whichever is less.
    pub fn cache_cap(mut self, bytes: u64) -> Self {
        self.policy.cache_cap = Some(bytes);
        self
    }

    /// How long a kernel waits for the host to grow the heap before it gets null. The default is
    /// `WARPSLAB_GROWTH_TIMEOUT_MS`, or else ten seconds.
    pub fn growth_timeout(mut self, timeout: Duration) -> Self {
        self.policy.growth_timeout = timeout;
        self
    }

    /// Whether a request that fails ends its kernel instead of giving null, for code that never
    /// checks. A CPU thread panics. The default is `WARPSLAB_TRAP_ON_FAILURE`, or else no.
    pub fn trap_on_failure(mut self, trap: bool) -> Self {
        self.policy.trap_on_failure = trap;
        self
    }

    /// Whether the heap catches wrong frees and writes, and poisons new chunks, at a cost in speed
    /// and memory. Kernels need no change. The default is `WARPSLAB_CHECKED`, or else no.
    ///
    /// `realloc` is then checked as a free, gives null for a wrong pointer, and always moves the
    /// chunk. `usable_size` gives the requested size. New chunks are filled with `0xff` bytes,
    /// except by `calloc`, and freed ones with `0x7ff7`. Both are NaN as f16, bf16, f32 and f64.
    ///
    /// A write beyond the upper guard destroys the chunk's record. That is reported, and the chunk
    /// is never reused. One beyond the lower guard destroys the record of the chunk below, and is
    /// reported for both. [`Heap::validate`] checks the metadata for writes that went further.
    ///
    /// | Cost | Size |
    /// |---|---|
    /// | Padding | At least 72 B a chunk. To stay aligned, a power of two from 256 B to a slab takes 2.25 times its size, in whole slabs once that exceeds half of one. `capacity` and `live_bytes` include it. |
    /// | Quarantine | For each doubling of chunk size, up to 8 MiB or a 64th of a smaller heap, and the latest chunk larger than that. These count as freed, are released before any request fails, and survive a trim. Their list takes up to 1 MiB beyond the limit. |
    /// | Time | The calling thread fills each chunk at `malloc` and `free`, and compares it before reuse. A reset copies the slabs in use to the host. |
    ///
    /// An unchecked heap pays one test of a bit in each call.
    pub fn checked(mut self, checked: bool) -> Self {
        self.policy.checked = checked;
        self
    }

    /// Builds a heap with memory of its own.
    pub fn build(self) -> Result<Heap> {
        let facts = self.device.facts()?;
        let limit = match self.limit {
            Some(limit) => limit,
            None if !self.fixed => facts.total_bytes.min(LARGEST_LIMIT),
            None => {
                let message = "a fixed heap needs a limit, from the program or WARPSLAB_HEAP_BYTES";
                return Err(Error::InvalidArgument(message.into()));
            }
        };
        // Memory that others hold now may be free by the time that the heap grows into it.
        if self.fixed || limit > facts.total_bytes {
            facts.expect_room("the heap", limit)?;
        }
        check_limit(limit)?;
        check_reserve(self.reserve.unwrap_or(0), limit)?;

        if self.fixed {
            let buffer = DeviceBuffer::allocate(&self.device, limit as usize, "the heap")?;
            return self.fill(buffer);
        }
        if !AddressRange::is_supported(&self.device)? {
            return Err(Error::Unsupported {
                device: facts.name,
                reason: "it has no virtual memory management, so only fixed heaps work".into(),
            });
        }
        let range = AddressRange::reserve(&self.device, limit, MAX_SLAB_BYTES as u64)?;
        let placement = Placement::within(range.start(), limit)?;
        let mut granules = Granules::new(range, placement.geometry, placement.base);
        let initial = INITIAL_BYTES.max(granules.least_bytes() + LEAST_INITIAL_SLAB_BYTES);
        granules.commit_start(initial.min(limit / 8))?;
        // The variable is for every heap of the process, the small ones too.
        let reserve = self.reserve.or(Settings::get().reserve_bytes.map(|bytes| bytes.min(limit)));
        if let Some(bytes) = reserve {
            facts.expect_room("the heap's reserve", bytes)?;
            granules.commit_total(bytes)?;
        }
        let hoped_for = self
            .hoped_for
            .saturating_add(limit - placement.geometry.all_slabs_bytes() as u64)
            .min(limit);
        // Rounding up to a granule may be what does not fit. `Upkeep::promise` tells of a shortfall.
        if self.hoped_for != 0 && hoped_for <= facts.free_bytes {
            let nearly = hoped_for.saturating_sub(LARGEST_GRANULE_BYTES);
            let _ = granules.commit_total(hoped_for).or_else(|_| granules.commit_total(nearly));
        }
        let reserved_bytes = granules.committed_bytes();
        let tool = Tool::current().filter(|_| self.device.is_gpu());
        if tool.is_some() {
            let default = (facts.free_bytes / 4).min(MOST_BYTES_UNDER_A_TOOL);
            granules.commit_total(Settings::get().reserve_bytes.unwrap_or(default))?;
        }
        self.assemble(placement, Backing::Growing { granules, reserved_bytes, tool })
    }

    /// Builds a fixed heap in `bytes` bytes of an arena, which the heap keeps alive.
    pub fn build_in(mut self, arena: &DeviceArena, bytes: u64) -> Result<Heap> {
        self.device.expect_same(arena.device(), "the heap and the arena")?;
        check_limit(bytes)?;
        self.policy.limit_source = LimitSource::Program;
        let placement = Placement::within(arena.alloc(bytes)?, bytes)?;
        self.assemble(placement, Backing::Fixed(Some(arena.share())))
    }

    /// Builds a fixed heap in the caller's memory, at any alignment and of any length.
    ///
    /// # Safety
    /// The range is memory of this device that outlives the heap, and nothing else uses it.
    pub unsafe fn build_over(mut self, address: u64, bytes: u64) -> Result<Heap> {
        check_limit(bytes)?;
        if address == 0 || address.checked_add(bytes + MAX_SLAB_BYTES as u64).is_none() {
            let message = format!("no memory lies at {address:#x} for {bytes} bytes");
            return Err(Error::InvalidArgument(message));
        }
        self.policy.limit_source = LimitSource::Program;
        self.assemble(Placement::within(address, bytes)?, Backing::Fixed(None))
    }

    /// Builds a fixed heap in a buffer of `cust`, which the heap takes over and frees.
    #[cfg(feature = "cuda")]
    pub fn build_in_cust(mut self, buffer: cust::memory::DeviceBuffer<u8>) -> Result<Heap> {
        self.device.gpu_context("it cannot use a GPU's buffer")?;
        let (address, bytes) = (buffer.as_device_ptr().as_raw(), buffer.len());
        check_limit(bytes as u64)?;
        if !self.device.reaches(address, bytes as u64)? {
            let message = format!("the buffer is not memory of {}", self.device);
            return Err(Error::InvalidArgument(message));
        }
        std::mem::forget(buffer);
        // SAFETY: `cust` got the memory from the driver, and no longer owns it.
        let buffer = unsafe { DeviceBuffer::adopt(&self.device, address, bytes) };
        self.policy.limit_source = LimitSource::Program;
        self.fill(buffer)
    }

    fn fill(self, buffer: DeviceBuffer<u8>) -> Result<Heap> {
        let placement = Placement::within(buffer.address(), buffer.bytes())?;
        self.assemble(placement, Backing::Fixed(Some(Arc::new(buffer))))
    }

    /// Builds a fixed heap of exactly these slabs, for tests.
    #[doc(hidden)]
    pub fn build_with_geometry(self, geometry: Geometry) -> Result<Heap> {
        let alignment = geometry.slab_bytes().max(4096);
        let bytes = geometry.metadata_bytes() + alignment + geometry.all_slabs_bytes();
        let buffer = DeviceBuffer::allocate(&self.device, bytes, "the heap")?;
        let metadata_end = buffer.address() + geometry.metadata_bytes() as u64;
        let placement = Placement {
            geometry,
            base: metadata_end.next_multiple_of(alignment as u64),
            limit: bytes as u64,
        };
        self.assemble(placement, Backing::Fixed(Some(Arc::new(buffer))))
    }

    fn assemble(self, placement: Placement, backing: Backing) -> Result<Heap> {
        Storage::assemble(self.device, self.policy, placement, backing).map(Heap::owning)
    }
}
