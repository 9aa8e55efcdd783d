//! Jobs that turn a seed into bytes, and must give the same ones on the CPU and the GPU.
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, stdarch_nvptx))]

extern crate alloc;

mod random;

use alloc::vec::Vec;

pub use random::Random;
use warpslab_device as _;

/// The room for one thread's output, after a 32-bit length.
pub const OUTPUT_BYTES: usize = 2044;

/// Its kernel's name, and its code.
pub type Job = (&'static str, fn(&mut Random) -> Vec<u8>);

/// Lists a module's jobs in `JOBS`, and gives each a kernel.
#[allow(unused_macros)]
macro_rules! jobs {
    ($($job:ident),* $(,)?) => {
        /// This group's jobs.
        pub const JOBS: &[crate::Job] = &[$((stringify!($job), $job)),*];

        #[cfg(target_arch = "nvptx64")]
        mod kernels {$(
            #[unsafe(no_mangle)]
            unsafe extern "ptx-kernel" fn $job(outputs: *mut crate::Output) {
                // SAFETY: the host gives an output for each thread.
                unsafe { crate::run(outputs, super::$job) }
            }
        )*}
    };
}

#[cfg(feature = "collections")]
pub mod collections;
#[cfg(feature = "crates")]
pub mod crates;
#[cfg(feature = "faults")]
pub mod faults;
#[cfg(feature = "json")]
pub mod json;
#[cfg(feature = "messages")]
pub mod messages;
#[cfg(feature = "numbers")]
pub mod numbers;
#[cfg(feature = "regex")]
pub mod regex;
#[cfg(feature = "text")]
pub mod text;

#[cfg(target_arch = "nvptx64")]
#[repr(C)]
struct Output(u32, [u8; OUTPUT_BYTES]);

/// # Safety
/// There is an output for each thread.
#[cfg(target_arch = "nvptx64")]
unsafe fn run(outputs: *mut Output, job: impl FnOnce(&mut Random) -> Vec<u8>) {
    use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};

    // SAFETY: reads special registers, and borrows this thread's own output.
    let (thread, output) = unsafe {
        let thread = _block_idx_x() as usize * _block_dim_x() as usize + _thread_idx_x() as usize;
        (thread, &mut *outputs.add(thread))
    };
    let bytes = job(&mut Random::new(thread as u64));
    output.0 = bytes.len() as u32;
    output.1[..bytes.len()].copy_from_slice(&bytes);
}
