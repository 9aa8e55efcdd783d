//! A point in a stream's work, which can be waited for even after the stream is gone.

use std::ptr;

use super::{device::Device, stream::Stream};
use crate::{
    driver::{self, Handle},
    error::Result,
};

#[derive(Debug)]
pub(crate) struct Event {
    device: Device,
    /// Null on the CPU, where all work has ended.
    handle: Handle,
}

// SAFETY: the driver lets any thread use an event.
unsafe impl Send for Event {}
// SAFETY: as above, also at the same time.
unsafe impl Sync for Event {}

impl Event {
    /// The end of the work queued so far.
    pub fn after(stream: &Stream) -> Result<Self> {
        let mut event = Self { device: stream.device().clone(), handle: ptr::null_mut() };
        if let Some(_entered) = stream.device().enter()? {
            // SAFETY: the first call writes one handle, and the stream is alive.
            unsafe {
                driver::cuEventCreate(&mut event.handle, driver::CU_EVENT_DISABLE_TIMING)?;
                driver::cuEventRecord(event.handle, stream.as_raw())?;
            }
        }
        Ok(event)
    }

    pub fn wait(&self) -> Result<()> {
        match self.device.enter()? {
            // SAFETY: the event is alive.
            Some(_entered) => unsafe { driver::cuEventSynchronize(self.handle) },
            None => Ok(()),
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let (false, Ok(Some(_entered))) = (self.handle.is_null(), self.device.enter()) {
            // SAFETY: this value made the event.
            let _ = unsafe { driver::cuEventDestroy_v2(self.handle) };
        }
    }
}
