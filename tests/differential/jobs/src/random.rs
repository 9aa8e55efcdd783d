//! The jobs' inputs.

use alloc::{string::String, vec::Vec};

/// SplitMix64.
pub struct Random {
    /// The number of the thread that it serves.
    pub seed: u64,
    state: u64,
}

impl Random {
    /// The same seed gives the same values on every machine.
    pub fn new(seed: u64) -> Self {
        Self { seed, state: seed }
    }

    /// Any 64 bits.
    pub fn bits(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A number below `end`.
    pub fn below(&mut self, end: u32) -> u32 {
        self.bits() as u32 % end
    }

    /// A number of any length up to 128 bits.
    pub fn wide(&mut self) -> u128 {
        (u128::from(self.bits()) << 64 | u128::from(self.bits())) >> self.below(128)
    }

    /// A finite float of either sign and any size, subnormal ones too.
    pub fn float(&mut self) -> f64 {
        f64::from_bits(self.bits() & !(0x7ff << 52) | u64::from(self.below(0x7ff)) << 52)
    }

    /// A float of an everyday size.
    pub fn modest_float(&mut self) -> f64 {
        f64::from(self.bits() as i32) / 65_537.0
    }

    /// Fewer than `end` bytes.
    pub fn bytes(&mut self, end: u32) -> Vec<u8> {
        (0..self.below(end)).map(|_| self.bits() as u8).collect()
    }

    /// Up to 40 words, many of them repeated.
    #[inline(never)]
    pub fn sentence(&mut self) -> String {
        const WORDS: [&str; 8] =
            ["slab ", "warp32 ", "Straße ", "\"heap\" ", "ΟΔΟΣ ", "a1 ", "7 ", "chunk\n"];
        (0..=self.below(40)).map(|_| WORDS[self.below(8) as usize]).collect()
    }
}
