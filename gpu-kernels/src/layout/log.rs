//! The log: host memory in which kernels record trouble, so that it outlives a fault.
//!
//! | Words | Hold |
//! |---|---|
//! | [`FAILURE`] | the first failed request that the host has not seen |
//! | [`TALLIES`] | for each doubling of the unseen failures, their count and bytes at some moment |
//! | [`MISUSES`] | the first misuses that the host has not seen |
//!
//! A record's first word is written last, and is 0 until the rest can be read.

/// The length of the log.
pub const WORDS: usize = MISUSES + MISUSE_COUNT * MISUSE_WORDS;

/// The index of a record of a [`Cause`], a size, and a [`Caller`].
pub const FAILURE: usize = 0;
/// The index of [`TALLY_COUNT`] pairs of `Control::Failures` and `Control::FailedGrains`. Stores
/// to one word could arrive out of order, so that a small count replaced a large one.
pub const TALLIES: usize = FAILURE + 4;
/// The number of tallies.
pub const TALLY_COUNT: usize = 32;
/// The index of [`MISUSE_COUNT`] records of a [`MisuseCode`], an address, the chunk that this lies in
/// or 0, that chunk's requested size or 0, and a [`Caller`].
pub const MISUSES: usize = TALLIES + 2 * TALLY_COUNT;
/// The number of those records.
pub const MISUSE_COUNT: usize = 48;
/// The length of each.
pub const MISUSE_WORDS: usize = 6;

/// The unit in which failed requests are summed.
pub const GRAIN_BYTES: u64 = 16;

/// Why a request got null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Every slab is committed, and none has room.
    Full = 1,
    /// It is larger than all the slabs together.
    TooLarge,
    /// Enough slabs are unused, but they are not consecutive.
    Fragmented,
    /// The host denied growth.
    DeviceFull,
    /// The wait for growth ran out.
    HostSilent,
    /// Its alignment is not one that the heap serves.
    BadAlignment,
    /// There was room, in the hands of a thread that did not move.
    Stalled,
}

/// What a checked heap catches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum MisuseCode {
    DoubleFree = 1,
    ForeignPointer,
    InteriorPointer,
    Overflow,
    WriteAfterFree,
    Underflow,
}

/// The thread that makes a call: `blockIdx` and `threadIdx`, each with x in the low 32 bits, and
/// then y and z in 16 each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Caller {
    pub block: u64,
    pub thread: u64,
}

impl Caller {
    /// The thread with these indices.
    #[inline(always)]
    pub fn new([block, thread]: [[u32; 3]; 2]) -> Self {
        let pack = |[x, y, z]: [u32; 3]| u64::from(x) | u64::from(y | z << 16) << 32;
        Self { block: pack(block), thread: pack(thread) }
    }

    /// Its `blockIdx` and `threadIdx`.
    pub fn indices(self) -> [[u32; 3]; 2] {
        [self.block, self.thread]
            .map(|word| [word as u32, (word >> 32) as u16 as u32, (word >> 48) as u32])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_thread_of_the_largest_grid_survives_packing() {
        let indices = [[i32::MAX as u32, 65534, 65533], [1023, 1022, 63]];
        assert_eq!(Caller::new(indices).indices(), indices);
    }
}
