//! Contents that show whether anybody else has written to a chunk.

use super::{Array, Workload, kernel_entry, scramble};
use crate::platform::kernel::add_to_counter;

/// The contents of a chunk: word `i` is `first + i * step`, in little-endian order.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Stamp {
    first: u64,
    step: u64,
}

impl Stamp {
    /// Differs from other owners' stamps, and from itself at any other offset.
    pub fn of_owner(owner: u64) -> Self {
        let first = scramble(owner);
        let step = scramble(first) | 1;
        Self { first, step }
    }

    pub fn of_byte(byte: u8) -> Self {
        let first = u64::from_ne_bytes([byte; 8]);
        Self { first, step: 0 }
    }

    fn word(self, index: u64) -> u64 {
        self.first.wrapping_add(index.wrapping_mul(self.step))
    }

    pub fn byte(self, offset: u64) -> u8 {
        (self.word(offset / 8) >> (offset % 8 * 8)) as u8
    }

    /// # Safety
    /// The caller owns `size` bytes at `chunk`, which is aligned to 8.
    pub unsafe fn write(self, chunk: *mut u8, size: u64, share: Share) {
        // SAFETY: `Share` gives only offsets below `size`.
        unsafe {
            share.for_each_word(size, |index| {
                (chunk.cast::<u64>().add(index as usize)).write_volatile(self.word(index));
            });
            share.for_each_tail_byte(size, |offset| {
                chunk.add(offset as usize).write_volatile(self.byte(offset));
            });
        }
    }

    /// # Safety
    /// As for [`Self::write`].
    pub unsafe fn is_on(self, chunk: *const u8, size: u64, share: Share) -> bool {
        let mut intact = true;
        // SAFETY: `Share` gives only offsets below `size`.
        unsafe {
            share.for_each_word(size, |index| {
                intact &= chunk.cast::<u64>().add(index as usize).read() == self.word(index);
            });
            share.for_each_tail_byte(size, |offset| {
                intact &= chunk.add(offset as usize).read() == self.byte(offset);
            });
        }
        intact
    }
}

/// One thread's part of a chunk: every `stride`th word from `first`.
#[derive(Clone, Copy)]
pub struct Share {
    first: u64,
    stride: u64,
}

impl Share {
    pub const ALL: Self = Self { first: 0, stride: 1 };

    fn for_each_word(self, size: u64, mut visit: impl FnMut(u64)) {
        let mut index = self.first;
        while index < size / 8 {
            visit(index);
            index += self.stride;
        }
    }

    fn for_each_tail_byte(self, size: u64, visit: impl FnMut(u64)) {
        if self.first == 0 {
            (size / 8 * 8..size).for_each(visit);
        }
    }
}

/// Writes or checks the stamps of many chunks, passing over nulls.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Stamps {
    pub chunks: Array<u64>,
    pub sizes: Array<u64>,
    /// The launch has `1 << threads_per_chunk_log2` threads for each chunk.
    pub threads_per_chunk_log2: u64,
    pub contents: Contents,
    pub action: Action,
}

#[derive(Clone, Copy)]
#[repr(C, u64)]
pub enum Contents {
    /// Chunk `i` has the stamp of this owner plus `i`.
    OwnersFrom(u64),
    Byte(u64),
}

#[derive(Clone, Copy)]
#[repr(C, u64)]
pub enum Action {
    Write,
    /// Counts the threads that find a difference.
    Check(Array<u64>),
}

kernel_entry!(warpslab_stamps, Stamps);

impl Workload for Stamps {
    unsafe fn run(&self, thread: u64) {
        let index = thread >> self.threads_per_chunk_log2;
        let stride = 1 << self.threads_per_chunk_log2;
        let first = thread & (stride - 1);
        let share = Share { first, stride };
        let stamp = match self.contents {
            Contents::OwnersFrom(owner) => Stamp::of_owner(owner.wrapping_add(index)),
            Contents::Byte(byte) => Stamp::of_byte(byte as u8),
        };
        // SAFETY: the host lists live chunks with their sizes, and shares do not overlap.
        unsafe {
            let (chunk, size) = (self.chunks.get(index) as *mut u8, self.sizes.get(index));
            match self.action {
                _ if chunk.is_null() => {}
                Action::Write => stamp.write(chunk, size, share),
                Action::Check(_) if stamp.is_on(chunk, size, share) => {}
                Action::Check(differences) => add_to_counter(differences.element(0), 1),
            }
        }
    }
}
