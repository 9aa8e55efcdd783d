//! One plain allocation on a device.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::pages::Pages;
use crate::{
    driver::{self, Device},
    error::{Error, Result},
};

/// An array in a device's memory, aligned to 256 bytes and freed on drop.
#[derive(Debug)]
pub struct DeviceBuffer<T> {
    device: Device,
    address: u64,
    len: usize,
    _cpu_memory: Option<Pages>,
    _element: PhantomData<T>,
}

impl<T: Pod> DeviceBuffer<T> {
    /// `len` values whose bytes are all zero.
    pub fn zeroed(device: &Device, len: usize) -> Result<Self> {
        let buffer = Self::allocate(device, len, "the buffer")?;
        if device.is_gpu() {
            // SAFETY: the memory is new, and of this length.
            unsafe { device.fill(buffer.address, 0, buffer.bytes()) }?;
        }
        Ok(buffer)
    }

    /// A copy of `values`.
    pub fn from_slice(device: &Device, values: &[T]) -> Result<Self> {
        let buffer = Self::allocate(device, values.len(), "the buffer")?;
        // SAFETY: the memory is new, and of this length.
        unsafe { device.write(buffer.address, values) }?;
        Ok(buffer)
    }

    /// Memory with any contents. `what` names it in errors.
    pub(crate) fn allocate(device: &Device, len: usize, what: &str) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>()).max(1);
        let expect_room = || device.facts()?.expect_room(what, bytes as u64);
        let (mut address, mut cpu_memory) = (0, None);
        if let Some(_entered) = device.enter()? {
            // SAFETY: writes one address.
            unsafe { driver::cuMemAlloc_v2(&mut address, bytes) }
                .map_err(|error: Error| expect_room().err().unwrap_or(error))?;
        } else {
            // The system may promise more memory than it has, so ask first.
            expect_room()?;
            address = cpu_memory.insert(Pages::committed(bytes as u64)?).address;
        }
        Ok(Self {
            device: device.clone(),
            address,
            len,
            _cpu_memory: cpu_memory,
            _element: PhantomData,
        })
    }

    /// Takes over an allocation.
    ///
    /// # Safety
    /// `cuMemAlloc` gave the address for `len` values on this GPU, and nothing else will free it.
    #[cfg(feature = "cuda")]
    pub(crate) unsafe fn adopt(device: &Device, address: u64, len: usize) -> Self {
        Self { device: device.clone(), address, len, _cpu_memory: None, _element: PhantomData }
    }

    /// Copies the values to the host, after the work on the default stream.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        // SAFETY: the buffer owns the range, and only unsafe code can be writing it.
        unsafe { self.device.read(self.address, self.len) }
    }

    /// The address to give a kernel.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The buffer's size.
    pub fn bytes(&self) -> u64 {
        (self.len * size_of::<T>()) as u64
    }

    /// The device that holds the buffer.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        if let Ok(Some(_entered)) = self.device.enter() {
            // SAFETY: this value owns the allocation. The driver waits for kernels that use it.
            let _ = unsafe { driver::cuMemFree_v2(self.address) };
        }
    }
}
