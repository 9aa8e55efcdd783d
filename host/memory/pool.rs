//! Memory that is taken and given back in stream order, from a pool of the driver's.

use std::{ptr, sync::Arc};

use super::buffer::DeviceBuffer;
use crate::{
    driver::{self, Device, Handle, Location, PoolProperties, Stream},
    error::Result,
};

/// Keeps what it is given back, until it is trimmed. The CPU has no pool.
#[derive(Debug)]
pub(crate) struct Pool {
    device: Device,
    handle: Handle,
}

// SAFETY: the driver lets any thread use a pool.
unsafe impl Send for Pool {}
// SAFETY: as above, also at the same time.
unsafe impl Sync for Pool {}

impl Pool {
    pub fn new(device: &Device) -> Result<Arc<Self>> {
        let mut pool = Self { device: device.clone(), handle: ptr::null_mut() };
        if let Some(context) = device.context() {
            let _entered = context.enter()?;
            let location =
                Location { kind: driver::CU_MEM_LOCATION_TYPE_DEVICE, id: context.device };
            let properties = PoolProperties {
                kind: driver::CU_MEM_ALLOCATION_TYPE_PINNED,
                handle_types: 0,
                location,
                defaults: [0; 9],
            };
            // SAFETY: the first call writes one handle, and the second reads one word.
            unsafe {
                driver::cuMemPoolCreate(&mut pool.handle, &properties)?;
                driver::cuMemPoolSetAttribute(
                    pool.handle,
                    driver::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                    &u64::MAX,
                )?;
            }
        }
        Ok(Arc::new(pool))
    }

    /// Memory with any contents, for work queued on the stream from now on. `what` names it in errors.
    pub fn allocate(self: &Arc<Self>, stream: &Stream, bytes: u64, what: &str) -> Result<Pooled> {
        let Some(_entered) = self.device.enter()? else {
            let buffer = DeviceBuffer::allocate(&self.device, bytes as usize, what)?;
            let address = buffer.address();
            return Ok(Pooled { pool: self.clone(), address, _cpu_memory: Some(buffer) });
        };
        let (mut address, size) = (0, bytes.max(1) as usize);
        let expect_room = || self.device.facts()?.expect_room(what, bytes);
        // SAFETY: the pool and the stream are alive, and this writes one address.
        unsafe {
            driver::cuMemAllocFromPoolAsync(&mut address, size, self.handle, stream.as_raw())
        }
        .map_err(|error| expect_room().err().unwrap_or(error))?;
        Ok(Pooled { pool: self.clone(), address, _cpu_memory: None })
    }

    /// Waits for the GPU, and gives the unused memory back to the driver.
    pub fn trim(&self) -> Result<()> {
        self.device.synchronize()?;
        match self.device.enter()? {
            // SAFETY: the pool is alive.
            Some(_entered) => unsafe { driver::cuMemPoolTrimTo(self.handle, 0) },
            None => Ok(()),
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if let (false, Ok(Some(_entered))) = (self.handle.is_null(), self.device.enter()) {
            // SAFETY: this value made the pool. The driver lets queued frees finish.
            let _ = unsafe { driver::cuMemPoolDestroy(self.handle) };
        }
    }
}

/// An allocation, aligned to 256 bytes. Dropping it waits for the GPU, as `cudaFree` does.
#[derive(Debug)]
pub(crate) struct Pooled {
    pool: Arc<Pool>,
    /// 0 once it is given back.
    address: u64,
    _cpu_memory: Option<DeviceBuffer<u8>>,
}

impl Pooled {
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Gives it back without waiting.
    ///
    /// # Safety
    /// All its uses are queued on this stream, or have ended.
    pub unsafe fn free_after(&mut self, stream: &Stream) -> Result<()> {
        let address = std::mem::take(&mut self.address);
        match self.pool.device.enter()? {
            // SAFETY: the allocation is ours, and the rest is the caller's promise.
            Some(_entered) => unsafe { driver::cuMemFreeAsync(address, stream.as_raw()) },
            None => Ok(()),
        }
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if self.address != 0 {
            // An error means that a kernel faulted, and then none is running.
            let _ = self.pool.device.synchronize();
            // SAFETY: every use has ended.
            let _ = unsafe { self.free_after(&Stream::default_on(&self.pool.device)) };
        }
    }
}
