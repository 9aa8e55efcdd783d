//! Which memory an address lies in.

/// Whether it is on a GPU thread's own stack, which neither atomics nor other threads can reach.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
pub(crate) fn is_thread_private(address: usize) -> bool {
    let is_local: u32;
    // SAFETY: only looks at the address.
    unsafe {
        core::arch::asm!(
            "{{ .reg .pred %local; isspacep.local %local, {1}; selp.u32 {0}, 1, 0, %local; }}",
            out(reg32) is_local,
            in(reg64) address,
            options(pure, nomem),
        );
    }
    is_local != 0
}

/// A CPU's threads share all of their memory.
#[cfg(not(target_arch = "nvptx64"))]
#[inline(always)]
pub(crate) fn is_thread_private(_: usize) -> bool {
    false
}
