//! Calling the driver while a stream may be being captured into a graph.

use crate::{driver, error::Result};

/// Runs `body` free of the ban that a capture puts on calls such as allocations.
pub(crate) fn relaxed<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut mode = driver::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: swaps one mode with this thread's.
    let mut exchange = || unsafe { driver::cuThreadExchangeStreamCaptureMode(&mut mode) };
    exchange()?;
    let result = body();
    let restored = exchange();
    result.and_then(|value| restored.map(|()| value))
}
