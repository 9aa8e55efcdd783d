//! What the example kernels do, and what the host expects of them. Nothing here names warpslab.
#![no_std]

extern crate alloc;

pub mod collections;
pub mod graph;
#[cfg(not(target_arch = "nvptx64"))]
pub mod reference;
