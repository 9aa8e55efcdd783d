//! Everything that differs between upstream rustc and Rust-CUDA's `rustc_codegen_nvvm`, apart from
//! the unstable features that `lib.rs` names. Only the latter sets the target feature `compute_50`.
//!
//! Rust-CUDA also gives 0 for every count of a 64-bit integer's bits, so `clippy.toml` bars those.

/// Defines a function that a linker can see.
#[allow(unused_macros)]
macro_rules! c_function {
    (fn $($rest:tt)*) => {
        #[unsafe(no_mangle)]
        #[cfg_attr(target_feature = "compute_50", nvvm_internal::used)]
        unsafe extern "C" fn $($rest)*
    };
}
#[allow(unused_imports)]
pub(crate) use c_function;

/// Defines a kernel, on the GPU only.
#[cfg(any(feature = "kernels", feature = "gather"))]
macro_rules! gpu_entry {
    (fn $($rest:tt)*) => {
        #[cfg(all(target_arch = "nvptx64", not(target_feature = "compute_50")))]
        #[unsafe(no_mangle)]
        unsafe extern "ptx-kernel" fn $($rest)*

        // Rust-CUDA drops a `ptx-kernel` function without a message.
        #[cfg(target_feature = "compute_50")]
        #[unsafe(no_mangle)]
        #[nvvm_internal::kernel]
        pub unsafe extern "C" fn $($rest)*
    };
}
#[cfg(any(feature = "kernels", feature = "gather"))]
pub(crate) use gpu_entry;

/// Makes `$heap`, an expression that gives a `HeapRef`, serve `alloc`'s collections.
#[cfg(all(
    feature = "global-allocator",
    target_arch = "nvptx64",
    not(target_feature = "compute_50")
))]
macro_rules! serve_collections {
    ($heap:expr) => {
        struct Global;

        #[global_allocator]
        static GLOBAL: Global = Global;

        // Never inlined: a copy of the allocator at every `push` takes minutes to assemble.
        // SAFETY: every call goes to one heap's own implementation, with the caller's promises.
        #[allow(unsafe_op_in_unsafe_fn)]
        unsafe impl GlobalAlloc for Global {
            #[inline(never)]
            unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
                $heap.alloc(layout)
            }

            #[inline(never)]
            unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
                $heap.alloc_zeroed(layout)
            }

            #[inline(never)]
            unsafe fn dealloc(&self, chunk: *mut u8, layout: Layout) {
                $heap.dealloc(chunk, layout)
            }

            #[inline(never)]
            unsafe fn realloc(&self, chunk: *mut u8, layout: Layout, size: usize) -> *mut u8 {
                GlobalAlloc::realloc(&$heap, chunk, layout, size)
            }
        }
    };
}

/// As above. `cuda_std` owns the global allocator, which calls `malloc` and `free`. It passes no
/// alignment, but a type's size is a multiple of that, and a chunk is aligned by its size.
#[cfg(all(feature = "global-allocator", target_feature = "compute_50"))]
macro_rules! serve_collections {
    ($heap:expr) => {
        #[unsafe(no_mangle)]
        #[inline(never)]
        extern "C" fn malloc(size: usize) -> *mut u8 {
            $heap.malloc(size)
        }

        #[unsafe(no_mangle)]
        #[inline(never)]
        unsafe extern "C" fn free(chunk: *mut u8) {
            // SAFETY: C's rules for `free` are the method's.
            unsafe { $heap.free(chunk) }
        }
    };
}
#[cfg(all(feature = "global-allocator", target_arch = "nvptx64"))]
pub(crate) use serve_collections;

/// `alloc` calls this, and Rust-CUDA leaves it undefined. Weak, so that a user's own may stay.
#[cfg(target_feature = "compute_50")]
#[linkage = "weak"]
#[rustc_std_internal_symbol]
fn __rust_no_alloc_shim_is_unstable_v2() {}
