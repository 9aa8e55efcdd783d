//! What `gather`'s kernels need from the target: a place in the grid, and wide accesses.

#[cfg(target_arch = "nvptx64")]
pub(crate) use target::thread_index;
pub(crate) use target::{LANES, load_block, prefetch, store_block};

/// 16 bytes, in order of address.
pub(crate) type Block = [u32; 4];

#[cfg(not(target_arch = "nvptx64"))]
mod target {
    use super::Block;

    /// The threads in a warp.
    pub(crate) const LANES: u64 = 1;

    /// A CPU does this by itself.
    ///
    /// # Safety
    /// The address is readable.
    #[inline(always)]
    pub(crate) unsafe fn prefetch(_address: u64) {}

    /// # Safety
    /// The block is aligned and readable, and nothing is writing it.
    #[inline(always)]
    pub(crate) unsafe fn load_block(address: u64) -> Block {
        // SAFETY: the caller's promise.
        unsafe { (address as *const Block).read() }.map(u32::from_le)
    }

    /// # Safety
    /// The block is aligned, and the caller's own.
    #[inline(always)]
    pub(crate) unsafe fn store_block(address: u64, block: Block) {
        // SAFETY: the caller's promise.
        unsafe { (address as *mut Block).write(block.map(u32::to_le)) }
    }
}

#[cfg(target_arch = "nvptx64")]
mod target {
    use core::arch::asm;

    use super::Block;

    /// The threads in a warp.
    pub(crate) const LANES: u64 = 32;

    /// This thread's position in a grid of one dimension.
    #[inline(always)]
    pub(crate) fn thread_index() -> u64 {
        let (block, width, thread): (u32, u32, u32);
        // SAFETY: reads special registers that never change.
        unsafe {
            asm!(
                "mov.u32 {}, %ctaid.x;",
                "mov.u32 {}, %ntid.x;",
                "mov.u32 {}, %tid.x;",
                out(reg32) block,
                out(reg32) width,
                out(reg32) thread,
                options(pure, nomem),
            );
        }
        u64::from(block) * u64::from(width) + u64::from(thread)
    }

    /// Starts to bring the line at an address of global memory into the L2 cache.
    ///
    /// # Safety
    /// The address is readable.
    #[inline(always)]
    pub(crate) unsafe fn prefetch(address: u64) {
        // SAFETY: the caller's promise. It changes no memory.
        unsafe { asm!("prefetch.global.L2 [{}];", in(reg64) address) }
    }

    /// # Safety
    /// The block is aligned and readable in global memory, and nothing is writing it.
    #[inline(always)]
    pub(crate) unsafe fn load_block(address: u64) -> Block {
        let (a, b, c, d);
        // SAFETY: the caller's promise.
        unsafe {
            asm!(
                "ld.global.v4.u32 {{{}, {}, {}, {}}}, [{}];",
                out(reg32) a, out(reg32) b, out(reg32) c, out(reg32) d, in(reg64) address,
                options(readonly),
            );
        }
        [a, b, c, d]
    }

    /// # Safety
    /// The block is aligned in global memory, and the caller's own.
    #[inline(always)]
    pub(crate) unsafe fn store_block(address: u64, [a, b, c, d]: Block) {
        // SAFETY: the caller's promise.
        unsafe {
            asm!(
                "st.global.v4.u32 [{}], {{{}, {}, {}, {}}};",
                in(reg64) address, in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d,
            );
        }
    }
}
