//! NVIDIA GPUs, from sm_75.
//!
//! Atomics are inline PTX because `core::sync::atomic` loses orderings on this target and uses
//! the slower system scope. They address global memory, where a generic address is its own
//! global address.

use core::arch::asm;
use core::sync::atomic::Ordering;

use super::{Platform, Update};

/// The platform of GPU threads.
#[derive(Clone, Copy, Debug)]
pub struct Ptx;

/// `atom` with the given ordering and operation, on an address and one or two operands.
macro_rules! atom {
    ($order:expr, $operation:literal, $($input:expr),+) => {{
        let previous: u64;
        match $order {
            Ordering::Relaxed => {
                asm!(concat!("atom.relaxed.gpu.global.", $operation), out(reg64) previous, $(in(reg64) $input),+)
            }
            Ordering::Acquire => {
                asm!(concat!("atom.acquire.gpu.global.", $operation), out(reg64) previous, $(in(reg64) $input),+)
            }
            Ordering::Release => {
                asm!(concat!("atom.release.gpu.global.", $operation), out(reg64) previous, $(in(reg64) $input),+)
            }
            _ => asm!(concat!("atom.acq_rel.gpu.global.", $operation), out(reg64) previous, $(in(reg64) $input),+),
        }
        previous
    }};
}

/// The value of a special register that never changes.
macro_rules! special {
    ($register:literal) => {{
        let value: u32;
        // SAFETY: reads a register.
        unsafe { asm!(concat!("mov.u32 {}, ", $register, ";"), out(reg32) value, options(pure, nomem)) }
        value
    }};
}

/// Keeps LLVM from copying the lane operation beside it into the arms of an earlier branch, where
/// the lanes would meet slowly. Inline assembly cannot be marked convergent, but this intrinsic is,
/// and ptxas drops it. libNVVM lacks it.
#[inline(always)]
fn forbid_copies() {
    #[cfg(not(target_feature = "compute_50"))]
    {
        unsafe extern "C" {
            #[link_name = "llvm.nvvm.activemask"]
            safe fn active_mask() -> u32;
        }
        active_mask();
    }
}

// SAFETY: each method is the PTX instruction of that meaning. None is marked `nomem` or `pure`
// unless its value is fixed, so the compiler neither moves memory accesses across them nor
// merges them.
unsafe impl Platform for Ptx {
    #[inline(always)]
    unsafe fn load(address: usize, order: Ordering) -> u64 {
        let value;
        // SAFETY: the caller's promise.
        unsafe {
            match order {
                Ordering::Relaxed => {
                    asm!("ld.relaxed.gpu.global.u64 {}, [{}];", out(reg64) value, in(reg64) address);
                }
                _ => {
                    asm!("ld.acquire.gpu.global.u64 {}, [{}];", out(reg64) value, in(reg64) address)
                }
            }
        }
        value
    }

    #[inline(always)]
    unsafe fn load_settled(address: usize) -> u64 {
        let value;
        // SAFETY: the caller's promise.
        unsafe { asm!("ld.weak.global.u64 {}, [{}];", out(reg64) value, in(reg64) address) }
        value
    }

    #[inline(always)]
    unsafe fn store(address: usize, value: u64) {
        // SAFETY: the caller's promise.
        unsafe { asm!("st.relaxed.gpu.global.u64 [{}], {};", in(reg64) address, in(reg64) value) }
    }

    #[inline(always)]
    unsafe fn update(address: usize, update: Update, operand: u64, order: Ordering) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match update {
                Update::Add => atom!(order, "add.u64 {}, [{}], {};", address, operand),
                Update::And => atom!(order, "and.b64 {}, [{}], {};", address, operand),
                Update::Or => atom!(order, "or.b64 {}, [{}], {};", address, operand),
                Update::Xor => atom!(order, "xor.b64 {}, [{}], {};", address, operand),
                Update::Swap => atom!(order, "exch.b64 {}, [{}], {};", address, operand),
                Update::Min => atom!(order, "min.s64 {}, [{}], {};", address, operand),
                Update::Max => atom!(order, "max.s64 {}, [{}], {};", address, operand),
            }
        }
    }

    #[inline(always)]
    unsafe fn compare_and_swap(address: usize, expected: u64, new: u64, order: Ordering) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { atom!(order, "cas.b64 {}, [{}], {}, {};", address, expected, new) }
    }

    #[inline(always)]
    fn acquire_fence() {
        // SAFETY: a fence has no operands. The one-way form would need sm_90.
        unsafe { asm!("fence.acq_rel.gpu;") }
    }

    #[inline(always)]
    fn release_fence() {
        // SAFETY: as for `acquire_fence`.
        unsafe { asm!("fence.acq_rel.gpu;") }
    }

    #[inline(always)]
    unsafe fn load_from_host(address: usize) -> u64 {
        let value;
        // SAFETY: the caller's promise.
        unsafe { asm!("ld.acquire.sys.global.u64 {}, [{}];", out(reg64) value, in(reg64) address) }
        value
    }

    #[inline(always)]
    unsafe fn store_to_host(address: usize, value: u64) {
        // SAFETY: the caller's promise.
        unsafe { asm!("st.relaxed.sys.global.u64 [{}], {};", in(reg64) address, in(reg64) value) }
    }

    #[inline(always)]
    fn flush_to_host() {
        // SAFETY: a fence has no operands.
        unsafe { asm!("fence.acq_rel.sys;") }
    }

    #[inline(always)]
    fn layout_version() -> u32 {
        let version;
        // SAFETY: the symbol is declared below, and never changes.
        unsafe {
            asm!("ld.const.u32 {}, [warpslab_layout_version];", out(reg32) version, options(pure, nomem))
        }
        version
    }

    #[inline(always)]
    fn trap() -> ! {
        // SAFETY: ends the kernel.
        unsafe { asm!("trap;", options(noreturn)) }
    }

    #[inline(always)]
    fn thread_indices() -> [[u32; 3]; 2] {
        [
            [special!("%ctaid.x"), special!("%ctaid.y"), special!("%ctaid.z")],
            [special!("%tid.x"), special!("%tid.y"), special!("%tid.z")],
        ]
    }

    // `write_bytes` and `copy` would compile to loops over single bytes.
    #[inline(always)]
    unsafe fn zero(address: usize, bytes: usize) {
        let mut at = address;
        while at < address + bytes {
            // SAFETY: the caller owns these 16 aligned bytes.
            unsafe { asm!("st.global.v2.u64 [{0}], {{{1}, {1}}};", in(reg64) at, in(reg64) 0u64) }
            at += 16;
        }
    }

    #[inline(always)]
    unsafe fn copy(from: usize, to: usize, bytes: usize) {
        let mut offset = 0;
        while offset < bytes {
            // SAFETY: the caller owns these 16 aligned bytes of both chunks.
            unsafe {
                asm!(
                    "ld.global.v2.u64 {{{low}, {high}}}, [{from}];",
                    "st.global.v2.u64 [{to}], {{{low}, {high}}};",
                    from = in(reg64) from + offset,
                    to = in(reg64) to + offset,
                    low = out(reg64) _,
                    high = out(reg64) _,
                );
            }
            offset += 16;
        }
    }

    #[inline(always)]
    fn lane() -> u32 {
        let lane: u32;
        // SAFETY: reads a special register that never changes, and a warp has 32 lanes.
        unsafe {
            asm!("mov.u32 {}, %laneid;", out(reg32) lane, options(pure, nomem));
            core::hint::assert_unchecked(lane < 32);
        }
        lane
    }

    #[inline(always)]
    fn active_lanes() -> u32 {
        let mask;
        // SAFETY: reads the warp's state only.
        unsafe { asm!("activemask.b32 {};", out(reg32) mask) }
        mask
    }

    #[inline(always)]
    fn ballot(mask: u32, vote: bool) -> u32 {
        let lanes;
        forbid_copies();
        // SAFETY: exchanges registers only.
        unsafe {
            asm!(
                "{{ .reg .pred %vote; setp.ne.u32 %vote, {1}, 0; vote.sync.ballot.b32 {0}, %vote, {2}; }}",
                out(reg32) lanes,
                in(reg32) u32::from(vote),
                in(reg32) mask,
            );
        }
        lanes
    }

    #[inline(always)]
    fn shuffle(mask: u32, value: u32, from: u32) -> u32 {
        let received;
        forbid_copies();
        // SAFETY: exchanges registers only.
        unsafe {
            asm!(
                "shfl.sync.idx.b32 {}, {}, {}, 31, {};",
                out(reg32) received,
                in(reg32) value,
                in(reg32) from,
                in(reg32) mask,
            );
        }
        received
    }

    #[inline(always)]
    fn match_any(mask: u32, key: u64) -> u32 {
        let lanes;
        forbid_copies();
        // SAFETY: exchanges registers only.
        unsafe {
            asm!("match.any.sync.b64 {}, {}, {};", out(reg32) lanes, in(reg64) key, in(reg32) mask)
        }
        lanes
    }

    #[inline(always)]
    fn sync_lanes(mask: u32) {
        forbid_copies();
        // SAFETY: a barrier touches no memory of its own.
        unsafe { asm!("bar.warp.sync {};", in(reg32) mask) }
    }

    #[inline(always)]
    fn opaque(value: u32) -> u32 {
        let copy;
        // SAFETY: copies a register.
        unsafe { asm!("mov.u32 {}, {};", out(reg32) copy, in(reg32) value, options(pure, nomem)) }
        copy
    }

    #[inline(always)]
    fn processor() -> u32 {
        let multiprocessor;
        // SAFETY: reads a special register. It can change on preemption, but is only a hint.
        unsafe { asm!("mov.u32 {}, %smid;", out(reg32) multiprocessor, options(pure, nomem)) }
        multiprocessor
    }

    #[inline(always)]
    fn entropy() -> u32 {
        let cycles: u32;
        // SAFETY: reads a special register.
        unsafe { asm!("mov.u32 {}, %clock;", out(reg32) cycles) }
        cycles ^ Self::lane() << 12 ^ Self::processor() << 20
    }

    #[inline(always)]
    fn pause(attempt: u32) {
        // SAFETY: only suspends the thread.
        unsafe { asm!("nanosleep.u32 {};", in(reg32) attempt * attempt) }
    }

    #[inline(always)]
    fn now() -> u64 {
        let nanoseconds;
        // SAFETY: reads a special register.
        unsafe { asm!("mov.u64 {}, %globaltimer;", out(reg64) nanoseconds) }
        nanoseconds
    }
}

// The host reads it when it binds a module. Weak, since a module may hold two copies of this code.
core::arch::global_asm!(
    ".weak .const .align 4 .u32 warpslab_layout_version = {};",
    const super::LAYOUT_VERSION
);

// Declared in PTX because a compiler folds a static that only the host writes to zero.
#[cfg(any(feature = "c-abi", feature = "global-allocator"))]
core::arch::global_asm!(".visible .const .align 8 .u64 warpslab_default_heap;");

/// The handle that the host bound to this module, or 0.
#[cfg(any(feature = "c-abi", feature = "global-allocator"))]
#[inline(always)]
pub(crate) fn default_heap() -> u64 {
    let handle;
    // SAFETY: the symbol is declared above, and constant while a kernel runs.
    unsafe {
        asm!("ld.const.u64 {}, [warpslab_default_heap];", out(reg64) handle, options(pure, nomem))
    }
    handle
}

// The linkable library and the host crate's kernels stay free of formatting code.
#[cfg(all(
    feature = "panic-handler",
    any(feature = "c-abi", feature = "gather", feature = "kernels")
))]
#[panic_handler]
fn trap(_: &core::panic::PanicInfo) -> ! {
    Ptx::trap()
}
