//! What a simulated lane can do: the allocator's [`Platform`], and [`lane`] for test programs.

use std::sync::atomic::Ordering::{self, Relaxed};

use warpslab_device::internals::{Native, Platform, Update};

use super::clocks::Effect;
use super::warp::Collective;
use super::{suspend, with_machine};

/// The simulated platform. With no bitmap words in the table, even tiny slabs hold their bitmaps.
#[derive(Clone, Copy)]
pub struct Sim<const TABLE_BITMAP_WORDS: u32 = { Native::TABLE_BITMAP_WORDS }>;

/// Lets the atomic's latency pass. The caller then performs it, before any other lane runs.
fn await_atomic(address: usize) {
    with_machine(|machine| {
        assert!(address.is_multiple_of(8), "misaligned atomic at {address:#x}");
        machine.assert_mapped(address..address + 8);
        machine.schedule.wake_after_atomic(machine.current);
    });
    suspend();
    let freezes = with_machine(|machine| {
        if machine.current.warp == 0 {
            machine.outcome.frozen =
                machine.launch.freeze_at == Some(machine.atomics_of_first_warp);
            machine.atomics_of_first_warp += 1;
        }
        machine.is_frozen(machine.current.warp)
    });
    if freezes {
        suspend();
    }
}

fn record_atomic(address: usize, effect: Effect, order: Ordering) {
    with_machine(|machine| machine.clocks.atomic(machine.current, address, effect, order));
}

fn collective(kind: Collective, mask: u32, operand: u64, source_lane: Option<u32>) -> u32 {
    with_machine(|machine| {
        machine.join(kind, mask, operand, source_lane.unwrap_or(machine.current.lane));
    });
    suspend();
    with_machine(|machine| machine.result())
}

// SAFETY: one lane runs at a time, the atomics are the CPU platform's, and `warp` gives the
// collectives their documented meaning.
unsafe impl<const TABLE_BITMAP_WORDS: u32> Platform for Sim<TABLE_BITMAP_WORDS> {
    const TABLE_BITMAP_WORDS: u32 = TABLE_BITMAP_WORDS;
    /// Short enough that stalls often outlast it.
    const REFILL_PATIENCE: u32 = 128;

    unsafe fn load(address: usize, order: Ordering) -> u64 {
        await_atomic(address);
        record_atomic(address, Effect::Read, order);
        // SAFETY: the word is mapped.
        unsafe { Native::load(address, Relaxed) }
    }

    unsafe fn store(address: usize, value: u64) {
        await_atomic(address);
        if with_machine(|machine| machine.launch.slabs.iter().any(|slabs| slabs.contains(&address)))
        {
            lane::touch(address..address + 8);
        } else {
            record_atomic(address, Effect::Write, Relaxed);
        }
        // SAFETY: the word is mapped.
        unsafe { Native::store(address, value) }
    }

    unsafe fn update(address: usize, update: Update, operand: u64, order: Ordering) -> u64 {
        await_atomic(address);
        record_atomic(address, Effect::Modify, order);
        // SAFETY: the word is mapped.
        unsafe { Native::update(address, update, operand, Relaxed) }
    }

    unsafe fn compare_and_swap(address: usize, expected: u64, new: u64, order: Ordering) -> u64 {
        await_atomic(address);
        // SAFETY: the word is mapped.
        let previous = unsafe { Native::compare_and_swap(address, expected, new, Relaxed) };
        let effect = if previous == expected { Effect::Modify } else { Effect::Read };
        record_atomic(address, effect, order);
        previous
    }

    fn acquire_fence() {
        with_machine(|machine| machine.clocks.acquire_fence(machine.current));
    }

    fn release_fence() {
        with_machine(|machine| machine.clocks.release_fence(machine.current));
    }

    unsafe fn load_from_host(address: usize) -> u64 {
        with_machine(|machine| machine.outcome.loads_from_host += 1);
        // SAFETY: the caller's promise.
        unsafe { Self::load(address, Ordering::Acquire) }
    }

    unsafe fn zero(address: usize, bytes: usize) {
        lane::touch(address..address + bytes);
        // SAFETY: the range is mapped.
        unsafe { Native::zero(address, bytes) }
    }

    unsafe fn copy(from: usize, to: usize, bytes: usize) {
        if bytes != 0 {
            lane::touch(from..from + bytes);
            lane::touch(to..to + bytes);
            assert!(from.abs_diff(to) >= bytes, "a chunk was copied over itself");
            // SAFETY: the ranges are mapped and disjoint.
            unsafe { Native::copy(from, to, bytes) }
        }
    }

    fn lane() -> u32 {
        with_machine(|machine| machine.current.lane)
    }

    #[track_caller]
    fn active_lanes() -> u32 {
        let code = std::panic::Location::caller();
        with_machine(|machine| machine.gather(code));
        suspend();
        with_machine(|machine| machine.result())
    }

    fn ballot(mask: u32, vote: bool) -> u32 {
        collective(Collective::Ballot, mask, vote.into(), None)
    }

    fn shuffle(mask: u32, value: u32, from: u32) -> u32 {
        collective(Collective::Shuffle, mask, value.into(), Some(from))
    }

    fn match_any(mask: u32, key: u64) -> u32 {
        collective(Collective::Match, mask, key, None)
    }

    fn sync_lanes(mask: u32) {
        collective(Collective::Barrier, mask, 0, None);
    }

    fn processor() -> u32 {
        with_machine(|machine| machine.current.warp as u32)
    }

    fn entropy() -> u32 {
        Self::now() as u32 ^ Self::lane() << 12 ^ Self::processor() << 20
    }

    fn pause(attempt: u32) {
        lane::sleep(u64::from(attempt).pow(2));
    }

    fn now() -> u64 {
        with_machine(|machine| machine.schedule.now)
    }
}

/// What a test program tells the machine about the current lane.
pub mod lane {
    use std::ops::Range;

    use super::super::Clock;
    use super::super::schedule::Event;
    use super::{suspend, with_machine};

    /// Makes a call. Only lanes in calls of the same `function` can form a group.
    pub fn call<T>(function: &'static str, body: impl FnOnce() -> T) -> T {
        with_machine(|machine| machine.begin_call(function));
        let result = body();
        with_machine(|machine| machine.leave_group());
        result
    }

    /// Declares a plain access to `bytes`, which must be ordered with every other access to them.
    pub fn touch(bytes: Range<usize>) {
        with_machine(|machine| {
            machine.assert_mapped(bytes.clone());
            machine.clocks.plain(machine.current, bytes);
        });
    }

    pub fn sleep(nanoseconds: u64) {
        with_machine(|machine| machine.schedule.after(nanoseconds, Event::Wake(machine.current)));
        suspend();
    }

    /// Orders what this lane has done before whatever follows an [`acquire`] of the result.
    pub fn release() -> Clock {
        with_machine(|machine| machine.clocks.release(machine.current))
    }

    pub fn acquire(released: &Clock) {
        with_machine(|machine| machine.clocks.acquire(machine.current, released));
    }
}
