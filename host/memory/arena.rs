//! One device allocation, handed out in pieces that are never freed one by one.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use warpslab_device::internals::guard::POISON;

use super::buffer::DeviceBuffer;
use crate::{
    driver::Device,
    error::{Error, Result},
    settings::Settings,
};

/// A bump allocator that the host uses for buffers and heaps with a common lifetime.
///
/// ```
/// use warpslab::{Device, DeviceArena};
///
/// let arena = DeviceArena::new(&Device::cpu(), 1 << 20)?;
/// let (weights, biases) = (arena.alloc(1000)?, arena.alloc(10)?);
/// assert_eq!(biases, weights + 1024);
/// assert_eq!(arena.used(), 1034);
/// # Ok::<(), warpslab::Error>(())
/// ```
#[derive(Debug)]
pub struct DeviceArena {
    /// Shared with the heaps carved from it.
    buffer: Arc<DeviceBuffer<u8>>,
    /// Relaxed throughout: it divides up addresses, and publishes no data.
    used: AtomicU64,
    peak_before_reset: u64,
    poisoned: bool,
}

impl DeviceArena {
    /// The alignment of [`Self::alloc`], which is `cudaMalloc`'s.
    pub const DEFAULT_ALIGNMENT: u64 = 256;

    /// Allocates `capacity` bytes on the device.
    pub fn new(device: &Device, capacity: u64) -> Result<Self> {
        let buffer = DeviceBuffer::allocate(device, capacity as usize, "the arena")?;
        Ok(Self {
            buffer: Arc::new(buffer),
            used: AtomicU64::new(0),
            peak_before_reset: 0,
            poisoned: Settings::get().checked,
        })
    }

    /// Whether each new piece is filled with bytes that are a NaN as f16, f32 and f64, so that
    /// reading before writing shows. The default is `WARPSLAB_CHECKED`, or else no.
    #[must_use]
    pub fn poisoned(mut self, poisoned: bool) -> Self {
        self.poisoned = poisoned;
        self
    }

    /// The device address of `bytes` bytes, valid until the arena is reset or dropped.
    pub fn alloc(&self, bytes: u64) -> Result<u64> {
        self.alloc_aligned(bytes, Self::DEFAULT_ALIGNMENT)
    }

    /// As [`Self::alloc`], at a multiple of `alignment`, a power of two. A failure takes nothing.
    pub fn alloc_aligned(&self, bytes: u64, alignment: u64) -> Result<u64> {
        if !alignment.is_power_of_two() {
            let message = format!("the alignment {alignment} is not a power of two");
            return Err(Error::InvalidArgument(message));
        }
        let base = self.buffer.address();
        let aligned = |used: u64| (base + used).next_multiple_of(alignment) - base;
        let bump = |used| aligned(used).checked_add(bytes).filter(|&end| end <= self.capacity());
        let used = self.used.fetch_update(Relaxed, Relaxed, bump);
        let used = used.map_err(|used| Error::OutOfMemory {
            what: format!("a piece aligned to {alignment}"),
            source_name: "the arena".into(),
            needed: bytes,
            available: self.capacity().saturating_sub(aligned(used)),
        })?;
        let piece = base + aligned(used);
        if self.poisoned {
            // SAFETY: the piece lies in the arena, and nobody has its address yet.
            unsafe { self.device().fill(piece, POISON as u8, bytes) }?;
        }
        Ok(piece)
    }

    /// Takes back every piece. Refused while a heap carved from the arena is alive.
    pub fn reset(&mut self) -> Result<()> {
        if Arc::get_mut(&mut self.buffer).is_none() {
            let message = "the arena cannot be reset while a heap lives in it";
            return Err(Error::InvalidArgument(message.into()));
        }
        self.peak_before_reset = self.peak();
        *self.used.get_mut() = 0;
        Ok(())
    }

    /// The arena's size in bytes.
    pub fn capacity(&self) -> u64 {
        self.buffer.bytes()
    }

    /// The bytes handed out since the last reset, with the padding between them.
    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// The most that [`Self::used`] has ever been.
    pub fn peak(&self) -> u64 {
        self.peak_before_reset.max(self.used())
    }

    /// The device that holds the arena.
    pub fn device(&self) -> &Device {
        self.buffer.device()
    }

    /// Keeps the memory alive, and the arena from being reset.
    pub(crate) fn share(&self) -> Arc<DeviceBuffer<u8>> {
        Arc::clone(&self.buffer)
    }
}
