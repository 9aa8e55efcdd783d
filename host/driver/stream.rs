//! Queues of work on a device.

use std::{ffi::c_void, ptr, sync::atomic::AtomicU64};

use super::{
    capture,
    device::{Device, host_pointer},
};
use crate::{
    driver::{self, Callback, Handle},
    error::Result,
};

/// A CUDA stream. On the CPU device every call finishes before it returns, so a stream is idle.
#[derive(Debug)]
pub struct Stream {
    device: Device,
    handle: Handle,
    owned: bool,
}

// SAFETY: the driver lets any thread use a stream.
unsafe impl Send for Stream {}
// SAFETY: as above, also at the same time.
unsafe impl Sync for Stream {}

impl Stream {
    /// A new stream that runs beside all others, the default one included.
    pub fn new(device: &Device) -> Result<Self> {
        let mut stream = Self::default_on(device);
        if let Some(_entered) = device.enter()? {
            // SAFETY: writes one handle.
            unsafe { driver::cuStreamCreate(&mut stream.handle, driver::CU_STREAM_NON_BLOCKING) }?;
            stream.owned = true;
        }
        Ok(stream)
    }

    /// The device's default stream.
    pub fn default_on(device: &Device) -> Self {
        // SAFETY: null names the default stream, which lasts as long as the context.
        unsafe { Self::from_raw(device, ptr::null_mut()) }
    }

    /// Borrows a `CUstream` or `cudaStream_t`.
    ///
    /// # Safety
    /// The stream belongs to the device's primary context and outlives the result.
    pub unsafe fn from_raw(device: &Device, handle: *mut c_void) -> Self {
        Self { device: device.clone(), handle, owned: false }
    }

    /// The `CUstream`.
    pub fn as_raw(&self) -> *mut c_void {
        self.handle
    }

    /// The device that the stream runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits for the work queued so far.
    pub fn synchronize(&self) -> Result<()> {
        match self.device.enter()? {
            // SAFETY: the stream is alive.
            Some(_entered) => unsafe { driver::cuStreamSynchronize(self.handle) },
            None => Ok(()),
        }
    }

    /// Queues a call on the host.
    ///
    /// # Safety
    /// The callback may be called with `data` whenever the stream gets to it. It neither calls the
    /// driver nor waits for a thread that does.
    pub(crate) unsafe fn call_async(&self, callback: Callback, data: *mut c_void) -> Result<()> {
        let entered = self.device.enter()?;
        // SAFETY: passed on to the caller.
        unsafe {
            if entered.is_some() {
                return driver::cuLaunchHostFunc(self.handle, callback, data);
            }
            callback(data);
        }
        Ok(())
    }

    /// Queues the zeroing of device memory.
    ///
    /// # Safety
    /// When the stream gets to it, the range is alive and nothing else is using it.
    pub(crate) unsafe fn zero_async(&self, address: u64, bytes: usize) -> Result<()> {
        let entered = self.device.enter()?;
        // SAFETY: passed on to the caller.
        unsafe {
            if entered.is_some() {
                return driver::cuMemsetD8Async(address, 0, bytes, self.handle);
            }
            host_pointer(address).write_bytes(0, bytes);
        }
        Ok(())
    }

    /// Queues a copy to the device from pinned words.
    ///
    /// # Safety
    /// When the stream gets to it, both ranges are alive and nothing else is using them.
    pub(crate) unsafe fn write_async(&self, address: u64, words: &[AtomicU64]) -> Result<()> {
        let (from, bytes) = (words.as_ptr().cast::<u8>(), size_of_val(words));
        let entered = self.device.enter()?;
        // SAFETY: passed on to the caller.
        unsafe {
            if entered.is_some() && bytes > 0 {
                return driver::cuMemcpyHtoDAsync_v2(address, from.cast(), bytes, self.handle);
            }
            ptr::copy_nonoverlapping(from, host_pointer(address), bytes);
        }
        Ok(())
    }

    /// Whether its work goes into a graph, so that it cannot be waited for.
    pub(crate) fn is_capturing(&self) -> Result<bool> {
        let mut status = 0;
        if let Some(_entered) = self.device().enter()? {
            // SAFETY: the stream is alive, and this writes one status.
            unsafe { driver::cuStreamIsCapturing(self.as_raw(), &mut status) }?;
        }
        Ok(status != 0)
    }

    /// Runs `body`, in which a wait for this stream does not end the capture of another.
    pub(crate) fn beside_captures<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(_entered) = self.device().enter()? else { return body() };
        capture::relaxed(body)
    }

    /// Copies `count` words to the host, after this stream's work and no other's.
    ///
    /// # Safety
    /// When the stream gets to it, the range is memory of this device, and nothing is writing it.
    pub(crate) unsafe fn read_words(&self, address: u64, count: usize) -> Result<Vec<u64>> {
        let mut words = vec![0u64; count];
        let (to, bytes) = (words.as_mut_ptr().cast::<u8>(), size_of_val(&words[..]));
        let entered = self.device().enter()?;
        // SAFETY: `words` has room and outlives the copy. The caller vouches for the source.
        unsafe {
            if entered.is_some() && bytes > 0 {
                driver::cuMemcpyDtoHAsync_v2(to.cast(), address, bytes, self.as_raw())?;
                self.synchronize()?;
            } else {
                to.copy_from_nonoverlapping(host_pointer(address), bytes);
            }
        }
        Ok(words)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.owned {
            let _entered = self.device.enter();
            // SAFETY: `new` made the stream. The driver lets its queued work finish.
            let _ = unsafe { driver::cuStreamDestroy_v2(self.handle) };
        }
    }
}
