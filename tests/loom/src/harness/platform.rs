//! The allocator's platform on loom.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use warpslab_device::internals::{Platform, Update};

use super::heap::SLABS;
use super::{memory, threads, warp};

const PAUSES_BEFORE_GROWTH: u32 = Loom::REFUSAL_PATIENCE / 16;

thread_local! {
    static PAUSES_YIELD: Cell<bool> = const { Cell::new(true) };
    static HURRIED_PAUSES: Cell<u32> = const { Cell::new(0) };
    /// Each thread's own time, so that a wait's length does not depend on the schedule.
    static CLOCKS: RefCell<[u64; loom::MAX_THREADS]> = RefCell::default();
}

pub fn begin_execution() {
    PAUSES_YIELD.set(true);
    HURRIED_PAUSES.set(0);
    CLOCKS.take();
    warp::begin_execution();
}

/// A pause normally lets the other threads run, so that none counts as stalled. After this call,
/// for the rest of the execution, it does not: a preempted thread outlasts any patience.
pub fn stall_instead_of_pausing() {
    PAUSES_YIELD.set(false);
}

/// A request pauses a few times before it asks for growth, and other threads would end meanwhile.
/// After this call, as many short pauses as one such wait has, of any threads, let none of them run.
pub fn hurry_to_growth() {
    HURRIED_PAUSES.set(PAUSES_BEFORE_GROWTH);
}

#[derive(Clone, Copy)]
pub struct Loom;

// SAFETY: no address is dereferenced; `memory` and `warp` model what the trait describes.
unsafe impl Platform for Loom {
    /// Gives 4 KiB slabs bitmaps of both kinds, in few words.
    const TABLE_BITMAP_WORDS: u32 = 1;
    const REFILL_PATIENCE: u32 = 4;

    unsafe fn load(address: usize, order: Ordering) -> u64 {
        memory::load(address, order)
    }

    unsafe fn store(address: usize, value: u64) {
        // Only a slab's sole holder stores to it, to zero a bitmap.
        if address >= SLABS {
            memory::write(address, value);
        } else {
            memory::modify(address, Relaxed, |_| Some(value));
        }
    }

    unsafe fn update(address: usize, update: Update, operand: u64, order: Ordering) -> u64 {
        memory::modify(address, order, |previous| {
            Some(match update {
                Update::Add => previous.wrapping_add(operand),
                Update::And => previous & operand,
                Update::Or => previous | operand,
                Update::Xor => previous ^ operand,
                Update::Swap => operand,
                Update::Min => (previous as i64).min(operand as i64) as u64,
                Update::Max => (previous as i64).max(operand as i64) as u64,
            })
        })
    }

    unsafe fn compare_and_swap(address: usize, expected: u64, new: u64, order: Ordering) -> u64 {
        memory::modify(address, order, |previous| (previous == expected).then_some(new))
    }

    fn acquire_fence() {
        loom::sync::atomic::fence(Acquire);
    }

    fn release_fence() {
        loom::sync::atomic::fence(Release);
    }

    fn flush_to_host() {
        loom::sync::atomic::fence(Release);
    }

    unsafe fn zero(address: usize, bytes: usize) {
        (address..address + bytes).step_by(8).for_each(|word| memory::write(word, 0));
    }

    unsafe fn copy(from: usize, to: usize, bytes: usize) {
        (0..bytes).step_by(8).for_each(|at| memory::write(to + at, memory::read(from + at)));
    }

    fn lane() -> u32 {
        warp::lane().unwrap_or(0)
    }

    fn active_lanes() -> u32 {
        if warp::lane().is_some() { warp::BOTH_LANES } else { 1 }
    }

    fn ballot(mask: u32, vote: bool) -> u32 {
        let [low, high] = warp::exchange("ballot", mask, vote.into());
        (high << 1 | low) as u32
    }

    fn shuffle(mask: u32, value: u32, from: u32) -> u32 {
        warp::exchange("shuffle", mask, value.into())[from as usize] as u32
    }

    fn match_any(mask: u32, key: u64) -> u32 {
        let [low, high] = warp::exchange("match", mask, key).map(|other| u32::from(other == key));
        (high << 1 | low) & mask
    }

    fn sync_lanes(mask: u32) {
        warp::barrier(mask);
    }

    fn processor() -> u32 {
        threads::current().unwrap_or(0) as u32
    }

    fn pause(attempt: u32) {
        CLOCKS.with_borrow_mut(|clocks| clocks[Self::processor() as usize] += 1);
        if attempt < PAUSES_BEFORE_GROWTH && HURRIED_PAUSES.get() != 0 {
            HURRIED_PAUSES.set(HURRIED_PAUSES.get() - 1);
        } else if PAUSES_YIELD.get() && threads::current().is_some() {
            threads::yield_now();
        }
    }

    /// A nanosecond passes with each of the thread's pauses.
    fn now() -> u64 {
        CLOCKS.with_borrow(|clocks| clocks[Self::processor() as usize])
    }
}
