//! Working on one stream while it, or another, may be being captured into a graph.

use std::ffi::c_uint;

use super::{driver, stream::Stream};
use crate::{device::host_pointer, error::Result};

/// Runs `body` free of the ban that a capture puts on calls such as allocations.
pub(crate) fn relaxed<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    const RELAXED: c_uint = 2;

    let mut mode = RELAXED;
    // SAFETY: swaps one mode with this thread's.
    let mut exchange = || unsafe { driver::cuThreadExchangeStreamCaptureMode(&mut mode) };
    exchange()?;
    let result = body();
    let restored = exchange();
    result.and_then(|value| restored.map(|()| value))
}

impl Stream {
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
        relaxed(body)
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
