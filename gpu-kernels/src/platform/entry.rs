//! What a kernel crate needs to be stable Rust that also compiles for the CPU.

/// Defines kernels, which the host finds by their names. It needs no `#![feature]`.
///
/// On the CPU each is an ordinary private function, so `cargo check`, clippy and rust-analyzer work
/// in a kernel crate. Under Rust-CUDA, use `#[cuda_std::kernel]` instead.
///
/// ```
/// warpslab_device::kernel! {
///     unsafe fn double(values: *mut u32) {
///         // SAFETY: the host gives a value for each thread.
///         unsafe { *values.add(warpslab_device::thread_index()) *= 2 };
///     }
/// }
/// ```
#[macro_export]
#[cfg_attr(target_arch = "nvptx64", allow_internal_unstable(abi_ptx))]
macro_rules! kernel {
    ($($(#[$attribute:meta])* unsafe fn $name:ident $parameters:tt $body:block)*) => {$(
        $(#[$attribute])*
        #[cfg(target_arch = "nvptx64")]
        #[unsafe(no_mangle)]
        unsafe extern "ptx-kernel" fn $name $parameters $body

        $(#[$attribute])*
        #[cfg(not(target_arch = "nvptx64"))]
        #[allow(dead_code)]
        unsafe fn $name $parameters $body
    )*};
}

/// The thread's place along the grid's x axis: `blockIdx.x * blockDim.x + threadIdx.x`.
///
/// # Panics
/// On the CPU, whose threads are in no grid.
#[inline(always)]
pub fn thread_index() -> usize {
    #[cfg(target_arch = "nvptx64")]
    return super::grid::thread_index() as usize;
    #[cfg(not(target_arch = "nvptx64"))]
    panic!("`thread_index` was called on the CPU, whose threads are in no grid")
}
