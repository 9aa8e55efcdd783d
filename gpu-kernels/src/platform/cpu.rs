//! CPU threads: each is a warp of one lane.

extern crate std;

use core::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering, fence};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crossbeam_utils::Backoff;

use super::{Platform, Update};

/// The platform of ordinary threads.
#[derive(Clone, Copy, Debug)]
pub struct Cpu;

/// # Safety
/// As for [`Platform::load`].
unsafe fn atomic<'a>(address: usize) -> &'a AtomicU64 {
    // SAFETY: the caller's promise is the one that `from_ptr` asks for.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }
}

// SAFETY: the atomics are the standard library's, and the lane defaults describe one lane.
unsafe impl Platform for Cpu {
    #[inline]
    unsafe fn load(address: usize, order: Ordering) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { atomic(address) }.load(order)
    }

    #[inline]
    unsafe fn store(address: usize, value: u64) {
        // SAFETY: the caller's promise.
        unsafe { atomic(address) }.store(value, Ordering::Relaxed);
    }

    #[inline]
    unsafe fn update(address: usize, update: Update, operand: u64, order: Ordering) -> u64 {
        // SAFETY: the caller's promise.
        let (word, signed) = unsafe { (atomic(address), AtomicI64::from_ptr(address as *mut i64)) };
        match update {
            Update::Add => word.fetch_add(operand, order),
            Update::And => word.fetch_and(operand, order),
            Update::Or => word.fetch_or(operand, order),
            Update::Xor => word.fetch_xor(operand, order),
            Update::Swap => word.swap(operand, order),
            Update::Min => signed.fetch_min(operand as i64, order) as u64,
            Update::Max => signed.fetch_max(operand as i64, order) as u64,
        }
    }

    #[inline]
    unsafe fn compare_and_swap(address: usize, expected: u64, new: u64, order: Ordering) -> u64 {
        let on_failure = match order {
            Ordering::Release => Ordering::Relaxed,
            other => other,
        };
        // SAFETY: the caller's promise.
        let word = unsafe { atomic(address) };
        let (Ok(previous) | Err(previous)) =
            word.compare_exchange(expected, new, order, on_failure);
        previous
    }

    fn acquire_fence() {
        fence(Ordering::Acquire);
    }

    fn release_fence() {
        fence(Ordering::Release);
    }

    fn processor() -> u32 {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        // Relaxed: the number only spreads threads over slots.
        std::thread_local!(static NUMBER: u32 = THREADS.fetch_add(1, Ordering::Relaxed));
        NUMBER.with(|number| *number)
    }

    fn pause(attempt: u32) {
        match attempt {
            0..4 => Backoff::new().spin(),
            4..96 => std::thread::yield_now(),
            // Long enough, summed over a refusal's patience, to outlast a thread's preemption.
            _ => std::thread::sleep(Duration::from_micros(8 * u64::from(attempt))),
        }
    }

    fn now() -> u64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed().as_nanos() as u64
    }
}
