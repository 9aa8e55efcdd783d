//! A heap's handle with a type of its own.

use std::marker::PhantomData;

use super::Heap;
use crate::error::Result;

/// A GPU heap as the argument of another library's launch. The kernel's parameter is a
/// [`HeapRef`](crate::HeapRef), or in C a `warpslab_heap_ref`.
///
/// With the feature `cuda` it is `cust`'s `DeviceCopy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct GpuHeapRef<'heap> {
    handle: u64,
    heap: PhantomData<&'heap Heap>,
}

impl Heap {
    /// As [`Self::raw_ref`], but typed, and borrowed from the heap. A CPU heap is refused.
    pub fn gpu_ref(&self) -> Result<GpuHeapRef<'_>> {
        self.device().gpu_context("kernels cannot allocate from a heap there")?;
        Ok(GpuHeapRef { handle: self.raw_ref(), heap: PhantomData })
    }
}

#[cfg(test)]
mod tests {
    use crate::{Device, Heap};

    #[test]
    fn a_cpu_heap_is_refused() {
        let heap = Heap::builder(&Device::cpu()).limit(1 << 20).build().unwrap();
        assert!(heap.gpu_ref().unwrap_err().to_string().contains("kernels cannot allocate"));
    }
}
