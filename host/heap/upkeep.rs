//! Changing a heap between launches.

use std::{ffi::c_void, ptr, sync::atomic::Ordering::Relaxed};

use warpslab_device::internals::{
    growth::Progress,
    metadata::{Control, Entry},
    slab::State,
};

use super::{
    granules::Releasable,
    growth::{Growth, lock},
    placement::check_reserve,
    storage::Storage,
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

/// The host's changes to a heap.
pub(crate) struct Upkeep<'heap> {
    heap: &'heap Storage,
}

impl<'heap> Upkeep<'heap> {
    pub fn of(heap: &'heap Storage) -> Self {
        Self { heap }
    }

    /// [`Heap::reserve`](crate::Heap::reserve).
    ///
    /// # Safety
    /// Nothing uses the heap meanwhile.
    pub unsafe fn reserve(&self, bytes: u64) -> Result<()> {
        check_reserve(bytes, self.heap.limit)?;
        let Some(growth) = self.heap.growth() else { return Ok(()) };
        self.heap.device.synchronize()?;
        growth.reserve(bytes)?;
        // SAFETY: the GPU is idle, and the caller keeps other threads away.
        unsafe { growth.edit(|_, _| Ok(())) }
    }

    /// Commits memory for `usable_bytes` of chunks, all or none, and keeps it. That waits for no kernel.
    #[cfg(feature = "c-api")]
    pub fn promise(&self, usable_bytes: u64) -> Result<()> {
        let Some(growth) = self.heap.growth() else { return Ok(()) };
        let metadata = self.heap.limit - self.heap.geometry.all_slabs_bytes() as u64;
        let bytes = usable_bytes.saturating_add(metadata).min(self.heap.limit);
        match self.heap.tool.filter(|_| bytes > growth.committed_bytes()) {
            None => growth.reserve(bytes),
            Some(tool) => Err(Error::InvalidArgument(format!(
                "under {tool} the heap keeps the size that it began with: set \
                 WARPSLAB_RESERVE_BYTES={bytes}"
            ))),
        }
    }

    /// Gives back its unused memory, even while kernels run, and says how many bytes that was.
    #[cfg(feature = "c-api")]
    pub fn give_back(&self) -> u64 {
        self.heap.growth().and_then(|growth| growth.give_back_now().ok()).unwrap_or(0)
    }

    /// [`Heap::trim`](crate::Heap::trim).
    ///
    /// # Safety
    /// Nothing uses the heap meanwhile.
    pub unsafe fn trim(&self) -> Result<u64> {
        let Some(growth) = self.heap.growth().filter(|_| self.heap.tool.is_none()) else {
            return Ok(0);
        };
        self.heap.device.synchronize()?;
        let mut returned = 0;
        // SAFETY: the GPU is idle, and the caller keeps other threads away. A granule is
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

    /// [`Heap::reset_async`](crate::Heap::reset_async). It calls `examine` before it queues anything.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn reset_async(
        &self,
        stream: &Stream,
        examine: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        unsafe extern "C" fn format_image(growth: *mut c_void) {
            // SAFETY: it was a reference, and the heap waits for the GPU before it drops that.
            unsafe { &*growth.cast::<Growth>() }.format_image();
        }

        self.heap.device.expect_same(stream.device(), "the heap and the stream")?;
        stream.beside_captures(|| self.heap.image.pin())?;
        examine()?;
        // SAFETY: the callback calls no driver function, and the rest is the caller's promise.
        unsafe {
            // Kernels ahead in the stream may yet grow the heap, so its image is made in turn.
            // A fixed heap's image never changes.
            if let Some(growth) = self.heap.growth() {
                stream.call_async(format_image, ptr::from_ref(growth).cast_mut().cast())?;
            }
            if let Some(quarantine) = &self.heap.quarantine {
                quarantine.clear_async(stream)?;
            }
            self.heap.image.upload_async(stream, &KEPT_BY_RESET)
        }
    }

    /// [`Heap::with_growth_stopped`](crate::Heap::with_growth_stopped).
    pub fn with_growth_stopped<T>(&self, body: impl FnOnce() -> T) -> T {
        match self.heap.growth() {
            Some(growth) => growth.while_paused(body),
            None => body(),
        }
    }

    /// [`Heap::forget_zeroed_bitmaps`](crate::Heap::forget_zeroed_bitmaps).
    ///
    /// # Safety
    /// As there.
    pub unsafe fn forget_zeroed_bitmaps(&self) -> Result<()> {
        if self.heap.growth().is_some() {
            return Err(Error::InvalidArgument("only a fixed heap can forget its bitmaps".into()));
        }
        let Storage { device, geometry, image, .. } = self.heap;
        device.synchronize()?;
        let slabs = 0..geometry.slab_count();
        // SAFETY: the GPU is idle, and the caller keeps other threads away.
        let edited = unsafe {
            image.download(device).and_then(|()| {
                // Relaxed: this thread alone uses the image.
                slabs.clone().for_each(|slab| {
                    _ = image.entry(slab, Entry::State).fetch_and(!State::LAST_CLASS, Relaxed)
                });
                image.upload(device)
            })
        };
        // A reset expects a fixed heap's image to be that of an empty heap.
        image.format([slabs]);
        edited
    }

    pub fn grow_ahead(&self) -> Result<()> {
        let Some(growth) = self.heap.growth().filter(|_| self.heap.tool.is_none()) else {
            return Ok(());
        };
        let progress = Progress(self.heap.read_control(Control::Growth)?);
        growth.grow_ahead(progress, self.heap.read_control(Control::SlabsInUse)?);
        Ok(())
    }
}
