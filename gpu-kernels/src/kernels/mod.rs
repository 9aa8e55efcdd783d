//! The kernels of the host crate's demo, stress test and test suite.
//!
//! Each is a [`Workload`]: a struct of arguments, and what one thread does with them. The same
//! code runs on CPU threads. On the GPU it reaches the allocator through the linked C interface,
//! as a user's CUDA C++ does.

#![allow(missing_docs)]

pub mod calls;
pub mod churn;
pub mod elementwise;
pub mod regrow;
pub mod stack;
pub mod stamp;
pub mod tape;

use core::marker::PhantomData;

use crate::HeapRef;
use crate::platform::kernel::Linkable;

type LinkedHeap = <HeapRef<'static> as Linkable>::Linked;

/// What each thread of a launch does. Implementors are `#[repr(C)]`.
pub trait Workload: Copy + Send + Sync {
    /// # Safety
    /// The arrays and heaps in `self` are alive, and the launch runs each `thread` once.
    unsafe fn run(&self, thread: u64);
}

/// A workload with a GPU entry point, which `kernel_entry!` defines. That takes the workload and
/// the number of threads.
pub trait Entry: Workload {
    const NAME: &'static str;
}

/// Gives a workload a GPU entry point of this name.
macro_rules! kernel_entry {
    ($name:ident, $workload:ty) => {
        impl $crate::kernels::Entry for $workload {
            const NAME: &'static str = stringify!($name);
        }

        $crate::platform::compiler::gpu_entry! {
            fn $name(workload: $workload, threads: u64) {
                let thread = $crate::platform::kernel::thread_index();
                if thread < threads {
                    // SAFETY: the host keeps the workload's memory alive, and indices are unique.
                    unsafe { $crate::kernels::Workload::run(&workload, thread) }
                }
            }
        }
    };
}
use kernel_entry;

/// An array in the memory of the device that runs the workload.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Array<T> {
    address: u64,
    len: u64,
    _element: PhantomData<T>,
}

impl<T: Copy> Array<T> {
    pub fn new(address: u64, len: u64) -> Self {
        Self { address, len, _element: PhantomData }
    }

    /// Indices wrap around, so that a short array gives every thread a value.
    fn element(self, index: u64) -> *mut T {
        let index = index.checked_rem(self.len).unwrap_or(0);
        (self.address as *mut T).wrapping_add(index as usize)
    }

    /// # Safety
    /// The array is alive and not empty, and no other thread writes this element.
    unsafe fn get(self, index: u64) -> T {
        // SAFETY: passed on to the caller.
        unsafe { self.element(index).read() }
    }

    /// # Safety
    /// The array is alive and not empty, and no other thread uses this element.
    unsafe fn set(self, index: u64, value: T) {
        // SAFETY: passed on to the caller.
        unsafe { self.element(index).write(value) }
    }
}

/// The SplitMix64 finaliser: close inputs give unrelated outputs.
pub fn scramble(value: u64) -> u64 {
    let mut bits = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
