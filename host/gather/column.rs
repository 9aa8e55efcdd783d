//! What `gather` gives.

use std::marker::PhantomData;

use bytemuck::Pod;

use crate::{
    driver::{Device, event::Event},
    error::Result,
    memory::pool::Pooled,
};

/// Rows in Arrow's layout for large lists: row `i` is `values[offsets[i]..offsets[i + 1]]`.
///
/// Its memory is on the heap's device, outside the heap, which it may outlive. Work on the stream of
/// the `gather` can use it at once, and other work after [`wait`](Self::wait). Dropping it waits for
/// the GPU.
#[derive(Debug)]
pub struct Column<T> {
    pub(super) device: Device,
    pub(super) offsets: Pooled,
    pub(super) values: Pooled,
    pub(super) rows: usize,
    pub(super) value_count: usize,
    pub(super) written: Event,
    pub(super) element: PhantomData<T>,
}

impl<T> Column<T> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of values in all the rows.
    pub fn value_count(&self) -> usize {
        self.value_count
    }

    /// The address of the offsets: one `i64` for each row, and one more.
    pub fn offsets_address(&self) -> u64 {
        self.offsets.address()
    }

    /// The address of the values.
    pub fn values_address(&self) -> u64 {
        self.values.address()
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits until the column is written and the lists' chunks freed.
    pub fn wait(&self) -> Result<()> {
        self.written.wait()
    }

    /// Waits for the offsets, and copies them to the host.
    pub fn offsets_to_vec(&self) -> Result<Vec<i64>> {
        self.wait()?;
        // SAFETY: the column owns the range, and only unsafe code can still be writing it.
        unsafe { self.device.read(self.offsets_address(), self.rows + 1) }
    }
}

impl<T: Pod> Column<T> {
    /// Waits for the values, and copies them to the host.
    pub fn values_to_vec(&self) -> Result<Vec<T>> {
        self.wait()?;
        // SAFETY: the column owns the range, and only unsafe code can still be writing it.
        unsafe { self.device.read(self.values_address(), self.value_count) }
    }
}
