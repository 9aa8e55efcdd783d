//! Threads allocate stamped chunks and trade them, so that most are freed by a stranger.

use core::ptr::null_mut;

use super::{
    Array, LinkedHeap, Workload, kernel_entry, scramble,
    stamp::{Share, Stamp},
};
use crate::platform::kernel::{add_to_counter, exchange};

/// A chunk starts with its owner and size, for the thread that receives it.
const HEADER_BYTES: u64 = 16;
pub const SMALLEST_SIZE: u64 = HEADER_BYTES;

/// The elements of [`Churn::tallies`].
pub mod tally {
    /// Chunks allocated.
    pub const CHUNKS: u64 = 0;
    pub const NULLS: u64 = 1;
    /// Chunks that were misaligned or had lost their stamp.
    pub const FAULTS: u64 = 2;
    pub const COUNT: usize = 3;
}

/// `tests/soak/churn.cu` takes the same struct.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Churn {
    pub heap: u64,
    /// Null or a stamped chunk each. A launch of no rounds empties the first `threads` of them.
    pub slots: Array<u64>,
    pub tallies: Array<u64>,
    pub rounds: u64,
    /// At least [`SMALLEST_SIZE`]. Each doubling of size up to here is about as likely.
    pub largest_size: u64,
    pub seed: u64,
}

kernel_entry!(warpslab_churn, Churn);

/// How the lanes of one warp behave in one launch. Each habit is a bit, chosen at random.
#[derive(Clone, Copy)]
struct Habits(u64);

impl Habits {
    /// All lanes ask for the same size in a round.
    const SAME_SIZE: u64 = 1;
    /// Lanes sit rounds out and stop early, so they enter calls in any combination.
    const RAGGED: u64 = 2;
    /// Lanes free their own chunks. A trade's fences could hide one that the allocator lacks.
    const NO_TRADE: u64 = 4;
    /// Some chunks come from `calloc`, `aligned_alloc` and `realloc`, in one warp of four.
    const ALL_CALLS: u64 = 8 | 16;

    fn has(self, habit: u64) -> bool {
        self.0 & habit == habit
    }
}

/// One thread's share of [`Churn::tallies`].
#[derive(Default)]
struct Counts {
    chunks: u64,
    nulls: u64,
    faults: u64,
}

impl Counts {
    fn request(&mut self, result: *mut u8, alignment: u64) -> *mut u8 {
        self.chunks += u64::from(!result.is_null());
        self.nulls += u64::from(result.is_null());
        self.faults += u64::from(result as u64 & (alignment - 1) != 0);
        result
    }
}

impl Workload for Churn {
    unsafe fn run(&self, thread: u64) {
        let mut counts = Counts::default();
        let mut random = scramble(self.seed) ^ thread;
        let mut warp_random = scramble(scramble(!self.seed) ^ (thread / 32));
        let habits = Habits(warp_random);
        let cut = if habits.has(Habits::RAGGED) { scramble(random) & 0xff } else { 0 };
        let mut kept = null_mut();
        // SAFETY: the heap and arrays are alive, and a chunk belongs to whoever took it from its slot.
        unsafe {
            for _ in 0..self.rounds - self.rounds * cut / 512 {
                (random, warp_random) = (scramble(random), scramble(warp_random));
                if habits.has(Habits::RAGGED) && random >> 62 == 0 {
                    continue;
                }
                let same_size = habits.has(Habits::SAME_SIZE);
                let size = self.size_for(if same_size { warp_random } else { random });
                let chunk = if habits.has(Habits::ALL_CALLS) {
                    self.allocate_somehow(size, random, &mut counts)
                } else {
                    counts.request(self.heap().malloc(size as usize), 16)
                };
                if !chunk.is_null() {
                    stamp(chunk, random, size);
                }
                // A null is passed on too, which makes room on a full heap.
                let taken = if habits.has(Habits::NO_TRADE) {
                    core::mem::replace(&mut kept, chunk)
                } else {
                    self.trade(chunk, random >> 36)
                };
                self.check_and_free(taken, &mut counts);
            }
            if self.rounds == 0 {
                kept = self.trade(null_mut(), thread);
            }
            self.check_and_free(kept, &mut counts);
            add_to_counter(self.tallies.element(tally::CHUNKS), counts.chunks);
            add_to_counter(self.tallies.element(tally::NULLS), counts.nulls);
            add_to_counter(self.tallies.element(tally::FAULTS), counts.faults);
        }
    }
}

impl Churn {
    fn size_for(&self, random: u64) -> u64 {
        let span = self.largest_size - SMALLEST_SIZE;
        let halvings = (random & 0xff) % u64::from(((span >> 3) as u32 | 1).ilog2() + 1);
        let limit = (span >> halvings) + 1;
        SMALLEST_SIZE + (random >> 8).checked_rem(limit).unwrap_or(0)
    }

    /// # Safety
    /// The heap outlives the result.
    unsafe fn heap(&self) -> LinkedHeap {
        // SAFETY: passed on to the caller.
        unsafe { LinkedHeap::from_raw(self.heap) }
    }

    /// A chunk of `size` bytes or null, by a call that `random` picks.
    ///
    /// # Safety
    /// The heap is alive.
    unsafe fn allocate_somehow(&self, size: u64, random: u64, counts: &mut Counts) -> *mut u8 {
        // SAFETY: the heap is alive, and only chunks that it has just returned are accessed.
        unsafe {
            let heap = self.heap();
            match random >> 32 & 7 {
                0 => {
                    let chunk = counts.request(heap.calloc(size as usize, 1), 16);
                    let zero = chunk.is_null() || Stamp::of_byte(0).is_on(chunk, size, Share::ALL);
                    counts.faults += u64::from(!zero);
                    chunk
                }
                1 => counts.request(heap.aligned_alloc(128, size as usize), 128),
                2 => self.allocate_in_two_steps(size, Stamp::of_owner(!random), counts),
                _ => counts.request(heap.malloc(size as usize), 16),
            }
        }
    }

    /// # Safety
    /// The heap is alive.
    unsafe fn allocate_in_two_steps(
        &self,
        size: u64,
        stamp: Stamp,
        counts: &mut Counts,
    ) -> *mut u8 {
        // SAFETY: the heap is alive, and each chunk is ours while it is accessed.
        unsafe {
            let (heap, half) = (self.heap(), size / 2);
            let small = counts.request(heap.malloc(half as usize), 16);
            if small.is_null() {
                return small;
            }
            stamp.write(small, half, Share::ALL);
            let grown = heap.realloc(small, size as usize);
            if grown != small && counts.request(grown, 16).is_null() {
                heap.free(small);
            } else {
                counts.faults += u64::from(!stamp.is_on(grown, half, Share::ALL));
            }
            grown
        }
    }

    /// Leaves `chunk` in a slot, and returns what was there with its contents.
    ///
    /// # Safety
    /// The slots are alive. `chunk` is null or stamped, and the caller gives it up.
    unsafe fn trade(&self, chunk: *mut u8, slot: u64) -> *mut u8 {
        // SAFETY: the slots are only ever exchanged.
        unsafe { exchange(self.slots.element(slot), chunk as u64) as *mut u8 }
    }

    /// # Safety
    /// `chunk` is null, or a stamped chunk of the heap that the caller gives up.
    unsafe fn check_and_free(&self, chunk: *mut u8, counts: &mut Counts) {
        if chunk.is_null() {
            return;
        }
        // SAFETY: the chunk is the caller's. A damaged size is not followed.
        unsafe {
            let [owner, checked_size] = chunk.cast::<[u64; 2]>().read();
            let size = checked_size ^ scramble(owner ^ chunk as u64);
            let body = chunk.add(HEADER_BYTES as usize);
            let intact = (SMALLEST_SIZE..=self.largest_size).contains(&size)
                && Stamp::of_owner(owner).is_on(body, size - HEADER_BYTES, Share::ALL);
            // The second owner of one chunk then finds no stamp, even if it was the last to write.
            chunk.cast::<u64>().write_volatile(!owner);
            if intact {
                self.heap().free(chunk);
            }
            counts.faults += u64::from(!intact);
        }
    }
}

/// # Safety
/// The caller owns `size` bytes at `chunk`, enough for the header.
unsafe fn stamp(chunk: *mut u8, owner: u64, size: u64) {
    // SAFETY: passed on to the caller.
    unsafe {
        let checked_size = size ^ scramble(owner ^ chunk as u64);
        chunk.cast::<[u64; 2]>().write([owner, checked_size]);
        let body = chunk.add(HEADER_BYTES as usize);
        Stamp::of_owner(owner).write(body, size - HEADER_BYTES, Share::ALL);
    }
}
