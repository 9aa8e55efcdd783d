//! Changing a heap between launches.

use std::{
    ffi::c_void,
    ptr,
    sync::{PoisonError, RwLockReadGuard, atomic::Ordering::Relaxed},
};

use warpslab_device::internals::{
    growth::Progress,
    metadata::{Control, Entry},
    slab::State,
};

use super::{
    Heap, Memory,
    builder::check_reserve,
    granules::Releasable,
    growth::{Growth, lock},
};
use crate::{
    driver::Stream,
    error::{Error, Result},
};

/// These describe the heap's whole life, so that a reset hides no trouble.
const KEPT_BY_RESET: [Control; 8] = [
    Control::PeakSlabsInUse,
    Control::Failures,
    Control::ForeignFrees,
    Control::FailedGrains,
    Control::FailuresSeen,
    Control::FailuresLogged,
    Control::Misuses,
    Control::MisusesSeen,
];

impl Heap {
    /// Waits for the GPU, and grows the heap until at least `bytes` are committed. Kernels then
    /// get that much without waiting for the host, and the heap keeps it until a trim.
    ///
    /// No other thread may launch a kernel on this heap meanwhile.
    pub fn reserve(&mut self, bytes: u64) -> Result<()> {
        check_reserve(bytes, self.limit)?;
        let Some(growth) = self.growth() else { return Ok(()) };
        self.device.synchronize()?;
        growth.reserve(bytes)?;
        // SAFETY: the GPU is idle, and `&mut self` rules out views and launches.
        unsafe { growth.edit(|_, _| Ok(())) }
    }

    /// Commits memory for `usable_bytes` of chunks, all or none, and keeps it. That waits for no kernel.
    #[cfg(feature = "c-api")]
    pub(crate) fn promise(&self, usable_bytes: u64) -> Result<()> {
        let Some(growth) = self.growth() else { return Ok(()) };
        let metadata = self.limit - self.geometry.all_slabs_bytes() as u64;
        let bytes = usable_bytes.saturating_add(metadata).min(self.limit);
        match self.tool.filter(|_| bytes > growth.committed_bytes()) {
            None => growth.reserve(bytes),
            Some(tool) => Err(Error::InvalidArgument(format!(
                "under {tool} the heap keeps the size that it began with: set \
                 WARPSLAB_RESERVE_BYTES={bytes}"
            ))),
        }
    }

    /// Gives back its unused memory, even while kernels run, and says how many bytes that was.
    #[cfg(feature = "c-api")]
    pub(crate) fn give_back(&self) -> u64 {
        self.growth().and_then(|growth| growth.give_back_now().ok()).unwrap_or(0)
    }

    /// What the heap held when the device last had no more for it.
    pub(crate) fn bytes_at_denial(&self) -> Option<u64> {
        lock(&self.growth()?.ledger).bytes_at_denial
    }

    /// Keeps the heap from giving memory back by itself, so that its slabs can be read.
    pub(crate) fn keep_slabs(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.growth().map(|growth| growth.slabs_stay.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Waits for the GPU, gives back every granule with no slab in use or cached, and returns how
    /// many bytes that was. Chunks do not move. A fixed heap gives nothing back, nor does one under
    /// one of NVIDIA's tools, where it could not grow again.
    ///
    /// No other thread may launch a kernel on this heap meanwhile.
    pub fn trim(&mut self) -> Result<u64> {
        self.gatherer.trim()?;
        let Some(growth) = self.growth().filter(|_| self.tool.is_none()) else { return Ok(0) };
        self.device.synchronize()?;
        let mut returned = 0;
        // SAFETY: the GPU is idle, and `&mut self` rules out views and launches. A granule is
        // released only if all its slabs were in the pool.
        unsafe {
            growth.edit(|granules, image| {
                lock(&growth.ledger).reserved_bytes = 0;
                image.heap().gather_unused_slabs();
                for Releasable { index, bytes, slabs } in granules.releasable().collect::<Vec<_>>()
                {
                    if image.heap().remove_slabs(slabs.start, slabs.len() as u32) {
                        granules.release(index)?;
                        returned += bytes;
                    }
                }
                Ok(())
            })
        }?;
        Ok(returned)
    }

    /// Queues the freeing of every chunk, and returns before the GPU has done it. Memory stays
    /// committed. A CUDA graph can capture this. Outside a capture, a checked heap first waits for
    /// the stream, and keeps the misuses in its chunks for the next [`Self::synchronize`].
    ///
    /// # Safety
    /// When the stream gets to the reset, no other stream or thread is using the heap. No chunk
    /// from before is used or freed afterwards.
    pub unsafe fn reset_async(&self, stream: &Stream) -> Result<()> {
        unsafe extern "C" fn format_image(growth: *mut c_void) {
            // SAFETY: it was a reference, and the heap waits for the GPU before it drops that.
            unsafe { &*growth.cast::<Growth>() }.format_image();
        }

        self.device.expect_same(stream.device(), "the heap and the stream")?;
        stream.beside_captures(|| self.image.pin())?;
        // SAFETY: the callback calls no driver function, and the rest is the caller's promise.
        unsafe {
            self.examine_before_reset(self.quarantine.as_ref(), stream)?;
            // Kernels ahead in the stream may yet grow the heap, so its image is made in turn.
            // A fixed heap's image never changes.
            if let Some(growth) = self.growth() {
                stream.call_async(format_image, ptr::from_ref(growth).cast_mut().cast())?;
            }
            if let Some(quarantine) = &self.quarantine {
                quarantine.clear_async(stream)?;
            }
            self.image.upload_async(stream, &KEPT_BY_RESET)
        }
    }

    /// Runs `body` as if the growth thread had stopped, for tests.
    #[doc(hidden)]
    pub fn with_growth_stopped<T>(&self, body: impl FnOnce() -> T) -> T {
        match self.growth() {
            Some(growth) => growth.while_paused(body),
            None => body(),
        }
    }

    /// Waits for the GPU, and makes each slab zero its bitmap when it is next opened. Benchmarks
    /// call this between launches, to measure what skipped zeroing gains.
    ///
    /// # Safety
    /// No other thread uses the heap meanwhile.
    #[doc(hidden)]
    pub unsafe fn forget_zeroed_bitmaps(&self) -> Result<()> {
        if self.growth().is_some() {
            return Err(Error::InvalidArgument("only a fixed heap can forget its bitmaps".into()));
        }
        self.device.synchronize()?;
        let slabs = 0..self.geometry.slab_count();
        // SAFETY: the GPU is idle, and the caller keeps other threads away.
        let edited = unsafe {
            self.image.download(&self.device).and_then(|()| {
                // Relaxed: this thread alone uses the image.
                slabs.clone().for_each(|slab| {
                    _ = self.image.entry(slab, Entry::State).fetch_and(!State::LAST_CLASS, Relaxed)
                });
                self.image.upload(&self.device)
            })
        };
        // A reset expects a fixed heap's image to be that of an empty heap.
        self.image.format([slabs]);
        edited
    }

    pub(super) fn grow_ahead(&self) -> Result<()> {
        let Some(growth) = self.growth().filter(|_| self.tool.is_none()) else { return Ok(()) };
        let progress = Progress(self.read_control(Control::Growth)?);
        growth.grow_ahead(progress, self.read_control(Control::SlabsInUse)?);
        Ok(())
    }

    pub(super) fn growth(&self) -> Option<&Growth> {
        match &self.memory {
            Memory::Growing(served) => Some(served.growth()),
            Memory::Fixed { .. } => None,
        }
    }
}
