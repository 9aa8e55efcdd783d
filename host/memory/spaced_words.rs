//! Evenly spaced words of a device's memory, which running kernels may be changing.

use std::{
    ops::Range,
    sync::atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed},
    },
};

use crate::{
    driver::{self, Copy2d, Rows, Stream, host_pointer},
    error::Result,
};

/// Row `i` is the word `i * pitch` bytes below `top`. Copies take no multiprocessor, so they also
/// work while a kernel fills the GPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpacedWords {
    pub top: u64,
    pub pitch: usize,
}

impl SpacedWords {
    /// Each word is read whole, though not all at one moment.
    ///
    /// # Safety
    /// The rows are memory of the stream's device, which is accessed only atomically.
    pub unsafe fn read(self, stream: &Stream, rows: Range<u32>) -> Result<Vec<u64>> {
        if !stream.device().is_gpu() {
            // SAFETY: passed on to the caller. Acquire: pairs with the release of a slab's count, so
            // that its last use comes before whatever the host does with it.
            return Ok(rows.map(|row| unsafe { self.on_cpu(row) }.load(Acquire)).collect());
        }
        let mut words = vec![0u64; rows.len()];
        let to = host_rows(words.as_mut_ptr().expose_provenance(), 8);
        let mut copy =
            Copy2d { from: self.device_rows(&rows, 0), to, width_bytes: 8, height: rows.len() };
        if self.pitch == 8 && !rows.is_empty() {
            // One long row is much quicker to copy.
            copy.width_bytes *= std::mem::replace(&mut copy.height, 1);
            (copy.from.pitch, copy.to.pitch) = (copy.width_bytes, copy.width_bytes);
        }
        // SAFETY: `words` has room, and the caller vouches for the source.
        unsafe { run(stream, &copy) }?;
        words.reverse();
        Ok(words)
    }

    /// Sets byte `index` of each word, and leaves the other seven to the device's atomics.
    ///
    /// # Safety
    /// As for [`Self::read`].
    pub unsafe fn set_byte(
        self,
        stream: &Stream,
        rows: Range<u32>,
        index: u32,
        byte: u8,
    ) -> Result<()> {
        if !stream.device().is_gpu() {
            let set = |word| Some(word & !(0xff << (8 * index)) | u64::from(byte) << (8 * index));
            for row in rows {
                // SAFETY: passed on to the caller. Relaxed: it publishes nothing.
                let _ = unsafe { self.on_cpu(row) }.fetch_update(Relaxed, Relaxed, set);
            }
            return Ok(());
        }
        let bytes = vec![byte; rows.len()];
        let from = host_rows(bytes.as_ptr().expose_provenance(), 1);
        let copy =
            Copy2d { from, to: self.device_rows(&rows, index), width_bytes: 1, height: rows.len() };
        // SAFETY: `bytes` has a byte for each row, and the caller vouches for the destination.
        unsafe { run(stream, &copy) }
    }

    fn address(self, row: u32) -> u64 {
        self.top - u64::from(row) * self.pitch as u64
    }

    fn device_rows(self, rows: &Range<u32>, byte: u32) -> Rows {
        let device_address = self.address(rows.end.saturating_sub(1)) + u64::from(byte);
        Rows {
            memory_type: driver::CU_MEMORYTYPE_DEVICE,
            device_address,
            pitch: self.pitch,
            ..Rows::default()
        }
    }

    /// # Safety
    /// As for [`Self::read`].
    unsafe fn on_cpu<'a>(self, row: u32) -> &'a AtomicU64 {
        // SAFETY: passed on to the caller.
        unsafe { AtomicU64::from_ptr(host_pointer(self.address(row)).cast()) }
    }
}

fn host_rows(host_address: usize, pitch: usize) -> Rows {
    Rows { memory_type: driver::CU_MEMORYTYPE_HOST, host_address, pitch, ..Rows::default() }
}

/// # Safety
/// Both sides of the copy are alive.
unsafe fn run(stream: &Stream, copy: &Copy2d) -> Result<()> {
    if copy.height != 0 {
        let _entered = stream.device().enter()?;
        // SAFETY: passed on to the caller, and the copy ends before this returns.
        unsafe { driver::cuMemcpy2DAsync_v2(copy, stream.as_raw()) }?;
    }
    stream.synchronize()
}
