//! [`Heap`], which joins the layers below for a program, and the ways to make one and to pass it on.

mod argument;
mod builder;
#[cfg(feature = "cuda")]
mod cust_interop;
mod gpu_ref;
mod heap;

pub use self::{builder::HeapBuilder, gpu_ref::GpuHeapRef, heap::Heap};
