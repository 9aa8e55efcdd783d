//! A chunk of a checked heap. Its owner's bytes begin at the first address that leaves room for a
//! guard below them and has their alignment. That is at most a slab from the chunk's start.
//!
//! | Bytes | While it is live | Once it is freed |
//! |---|---|---|
//! | at least 32 | [`FRONT`], which must not change | [`FREED`], which must not change |
//! | the requested size | the owner's, [`POISON`] at first | likewise |
//! | at least 16 more | [`GUARD`], which must not change | likewise |
//! | the last 24 | the thread that allocated it, and its [`Seal`] | the one that freed it, and a new seal |
//!
//! Kernels and the host examine chunks with the same code, each through its own `load`.

use super::class::MIN_CHUNK_BYTES;
use super::geometry::{MAX_SLAB_BYTES, MAX_SLABS, MIN_SLAB_BYTES};
use super::log::Caller;

/// What new memory holds: a NaN as f16, bf16, f32 and f64.
pub const POISON: u64 = u64::MAX;
/// What precedes the requested bytes.
pub const FRONT: u64 = 0xfafa_fafa_fafa_fafa;
/// What follows them.
pub const GUARD: u64 = 0xfbfb_fbfb_fbfb_fbfb;
/// What freed memory holds: another NaN in all four types.
pub const FREED: u64 = 0x7ff7_7ff7_7ff7_7ff7;

const SHORTEST_FRONT_BYTES: usize = 32;
/// The least that follows the requested bytes.
const REAR_BYTES: usize = 16 + TRAILER_BYTES;
const TRAILER_BYTES: usize = 24;
/// One thread compares a chunk's patterns, so their lengths are bounded.
const LONGEST_GUARD_BYTES: usize = 4 << 10;
const LONGEST_FREED_BYTES: usize = 256 << 10;

const SIZE_BITS: u32 = 41;
const HASH_SHIFT: u32 = SIZE_BITS + 5;

const _: () = assert!(LONGEST_GUARD_BYTES <= MIN_SLAB_BYTES);
const _: () = assert!(MAX_SLABS as u64 * MAX_SLAB_BYTES as u64 <= 1 << SIZE_BITS);

/// A chunk's requested size in the low 41 bits, and in the next 5 the logarithm of its owner's
/// alignment. Above them is a hash of both, the chunk's address, and whether it is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal(pub u64);

/// What an intact seal says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Sealed {
    Live(Owned),
    Freed(Owned),
}

/// The part of a chunk that its owner got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Owned {
    pub address: usize,
    pub size: usize,
}

impl Owned {
    /// The address after its last byte.
    #[inline(always)]
    pub fn end(self) -> usize {
        self.address + self.size
    }
}

/// All the memory behind a chunk of a checked heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guarded {
    /// Its address.
    pub start: usize,
    /// The size of its class or run.
    pub bytes: usize,
}

impl Guarded {
    /// The address of its seal.
    #[inline(always)]
    pub fn seal_address(self) -> usize {
        self.start + self.bytes - 8
    }

    /// The address of the two words of a [`Caller`].
    #[inline(always)]
    pub fn caller_address(self) -> usize {
        self.start + self.bytes - TRAILER_BYTES
    }

    /// The thread that last allocated or freed it.
    #[inline(always)]
    pub fn caller(self, mut load: impl FnMut(usize) -> u64) -> Caller {
        Caller { block: load(self.caller_address()), thread: load(self.caller_address() + 8) }
    }

    /// Where `size` bytes go, at a multiple of `alignment`, a power of two.
    #[inline(always)]
    pub fn place(self, size: usize, alignment: usize) -> Owned {
        let lowest = self.start + least_front(size);
        Owned { address: (lowest + alignment - 1) & !(alignment - 1), size }
    }

    /// The seal that says `state`.
    #[inline(always)]
    pub fn seal(self, state: Sealed) -> Seal {
        let (owned, flip) = match state {
            Sealed::Live(owned) => (owned, 0),
            Sealed::Freed(owned) => (owned, u64::MAX),
        };
        // Any alignment that the address has, from the one it was placed with up, leads back to it.
        let shift = (owned.address as u32 | MAX_SLAB_BYTES as u32).trailing_zeros();
        let fields = u64::from(shift) << SIZE_BITS | owned.size as u64;
        let hash = (self.start as u64 ^ fields << 17 ^ fields).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Seal((hash ^ flip) >> HASH_SHIFT << HASH_SHIFT | fields)
    }

    /// What `seal` says, unless it has been overwritten.
    #[inline(always)]
    pub fn unseal(self, seal: Seal) -> Option<Sealed> {
        let size = (seal.0 & ((1 << SIZE_BITS) - 1)) as usize;
        let owned = self.place(size, 1 << (seal.0 >> SIZE_BITS & 31));
        if size == 0 || owned.end() + REAR_BYTES > self.start + self.bytes {
            None
        } else if seal == self.seal(Sealed::Live(owned)) {
            Some(Sealed::Live(owned))
        } else {
            (seal == self.seal(Sealed::Freed(owned))).then_some(Sealed::Freed(owned))
        }
    }

    /// Whether the owner's bytes appear to begin at `address`, for a live chunk with no seal left.
    #[inline(always)]
    pub fn front_ends_at(self, address: usize, mut load: impl FnMut(usize) -> u64) -> bool {
        address.is_multiple_of(MIN_CHUNK_BYTES)
            && address >= self.start + SHORTEST_FRONT_BYTES
            && address < self.caller_address()
            && load(address - 8) == FRONT
            && load(address) != FRONT
    }

    /// Where the pattern below the owner's `address` starts.
    #[inline(always)]
    pub fn front_start(self, address: usize) -> usize {
        address - (address - self.start).min(LONGEST_GUARD_BYTES)
    }

    /// Where the [`GUARD`] ends.
    #[inline(always)]
    pub fn guard_end(self, owned: Owned) -> usize {
        self.caller_address().min((owned.end() + LONGEST_GUARD_BYTES + 7) & !7)
    }

    /// Where the [`FREED`] pattern ends, given the owner's `address`.
    #[inline(always)]
    pub fn freed_end(self, address: usize) -> usize {
        self.caller_address().min(address + LONGEST_FREED_BYTES)
    }

    /// The first byte below the owner's, in a live chunk, that was written.
    #[inline(always)]
    pub fn find_underflow(self, owned: Owned, load: impl FnMut(usize) -> u64) -> Option<usize> {
        first_change(self.front_start(owned.address), owned.address, FRONT, load)
    }

    /// The first byte past the owner's, in a live chunk, that was written.
    #[inline(always)]
    pub fn find_overflow(self, owned: Owned, load: impl FnMut(usize) -> u64) -> Option<usize> {
        first_change(owned.end(), self.guard_end(owned), GUARD, load)
    }

    /// The first byte of a freed chunk that was written, given the owner's `address`.
    #[inline(always)]
    pub fn find_late_write(
        self,
        address: usize,
        mut load: impl FnMut(usize) -> u64,
    ) -> Option<usize> {
        let seal = self.unseal(Seal(load(self.seal_address())));
        let broken_seal = (!matches!(seal, Some(Sealed::Freed(_)))).then_some(self.seal_address());
        first_change(self.front_start(address), self.freed_end(address), FREED, load)
            .or(broken_seal)
    }
}

/// The alignment of `size` bytes: their natural one, and at least `alignment`.
#[inline(always)]
pub fn alignment_of(size: usize, alignment: usize, slab_shift: u32) -> usize {
    (size & size.wrapping_neg()).min(1 << slab_shift).max(alignment).max(MIN_CHUNK_BYTES)
}

/// What to ask the allocator for, so that any chunk it gives has a place for `size` bytes with
/// their [alignment](alignment_of).
#[inline(always)]
pub fn padded_size(size: usize, alignment: usize, slab_shift: u32) -> usize {
    let slack = alignment_of(size, alignment, slab_shift) - MIN_CHUNK_BYTES;
    size.saturating_add(least_front(size) + slack + REAR_BYTES)
}

/// An eighth of `size`, within the bounds of a guard.
#[inline(always)]
fn least_front(size: usize) -> usize {
    (size / 8).clamp(SHORTEST_FRONT_BYTES, LONGEST_GUARD_BYTES) & !(MIN_CHUNK_BYTES - 1)
}

/// The bits of the word around `address` that lie at or after it.
#[inline(always)]
pub fn bits_from(address: usize) -> u64 {
    u64::MAX << (address % 8 * 8)
}

#[inline(always)]
fn first_change(
    from: usize,
    end: usize,
    pattern: u64,
    mut load: impl FnMut(usize) -> u64,
) -> Option<usize> {
    let (mut word, mut watched) = (from & !7, bits_from(from));
    while word < end {
        let changed = (load(word) ^ pattern) & watched;
        if changed != 0 {
            return Some(word + crate::sync::word::lowest_bit(changed) as usize / 8);
        }
        (word, watched) = (word + 8, u64::MAX);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_fills_are_nan_in_every_float_type() {
        for word in [POISON, FREED] {
            assert!(f64::from_bits(word).is_nan() && f32::from_bits(word as u32).is_nan());
            let magnitude = word as u16 & 0x7fff;
            let (f16_infinity, bf16_infinity) = (0x7c00, 0x7f80);
            assert!(magnitude > f16_infinity && magnitude > bf16_infinity);
            assert_eq!(word, word.rotate_left(16));
        }
    }

    #[test]
    fn a_seal_shows_a_change_to_any_of_its_bytes() {
        let chunk = Guarded { start: 0x7f12_3456_7000, bytes: 1 << 30 };
        let [small, large] = [chunk.place(1, 16), chunk.place(1 << 29, 1 << 21)];
        for state in [Sealed::Live(small), Sealed::Freed(small), Sealed::Live(large)] {
            let seal = chunk.seal(state);
            assert_eq!(chunk.unseal(seal), Some(state));
            for (byte, change) in (0..8).flat_map(|byte| (1..256).map(move |bits| (byte, bits))) {
                assert_eq!(chunk.unseal(Seal(seal.0 ^ change << (8 * byte))), None);
            }
        }
        for word in [0, POISON, FRONT, GUARD, FREED] {
            assert_eq!(chunk.unseal(Seal(word)), None);
        }
    }

    #[test]
    fn a_padded_chunk_at_any_address_has_room_for_both_guards() {
        const SLAB_SHIFT: u32 = 12;

        let sizes = (1..600).chain([4096, 5000, 1 << 15, 1 << 20]);
        for (size, asked) in sizes.flat_map(|size| [1, 64, 4096].map(|asked| (size, asked))) {
            let bytes = padded_size(size, asked, SLAB_SHIFT);
            let alignment = alignment_of(size, asked, SLAB_SHIFT);
            for start in (1 << 32..).step_by(MIN_CHUNK_BYTES).take(256) {
                let chunk = Guarded { start, bytes };
                let owned = chunk.place(size, alignment);
                assert!(owned.address.is_multiple_of(asked) && owned.address >= start + 32);
                assert!(owned.end() + 16 <= chunk.caller_address());
                assert!(start % 4096 != 0 || owned.address <= start + 4096);
                let state = Sealed::Live(owned);
                assert_eq!(chunk.unseal(chunk.seal(state)), Some(state));
            }
        }
    }
}
