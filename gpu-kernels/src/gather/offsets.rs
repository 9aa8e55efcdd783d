//! From lengths to offsets, with no warp waiting for another.
//!
//! Rows are summed by tile, and tiles by group. A tile's first offset is the sum of the groups
//! before its own, and of the tiles before it in that group.

use core::sync::atomic::Ordering::Relaxed;

use super::pass::{Pass, Words, lanes_items};
use super::{Fault, LANES, Lists};
use crate::list::shape::ElementType;
use crate::platform::{Native, Platform, Update};

const TILE_ROWS: u64 = 128;
const WHOLE_WARP: u32 = u32::MAX >> (32 - LANES);

/// The first words of the sums, which the host reads: two on faults, and then the groups' sums.
#[derive(Clone, Copy, Debug)]
pub struct Summary<'a>(pub &'a [u64]);

impl Summary<'_> {
    const FAULTS: usize = 0;
    /// `i64::MAX - (row * 8 + fault)`, so that the greatest is the first and 0 is none.
    const FIRST_FAULT: usize = 1;
    const GROUPS: usize = 2;

    pub fn values(self) -> u64 {
        self.0[Self::GROUPS..].iter().sum()
    }

    pub fn faults(self) -> u64 {
        self.0[Self::FAULTS]
    }

    /// The lowest row that has a fault.
    pub fn first_fault(self) -> Option<(u64, Fault)> {
        let code = i64::MAX as u64 - self.0[Self::FIRST_FAULT];
        Some((code / 8, *Fault::ALL.get(code as usize % 8)?))
    }
}

/// The lists by tile.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tiles {
    lists: Lists,
    /// The [`Summary`], and a sum for each tile. All start as 0.
    sums: Words,
    /// The logarithm of the tiles in a group.
    group_shift: u64,
}

impl Tiles {
    pub fn new(lists: Lists, sums: Words) -> Self {
        // About as many groups as each has tiles.
        let tiles = Self::count(lists.rows);
        let group_shift = (0..32).find(|shift| tiles >> (2 * shift) == 0).unwrap_or(32);
        Self { lists, sums, group_shift }
    }

    /// The length of the sums for this many rows.
    pub fn sum_words(rows: u64) -> u64 {
        Summary::GROUPS as u64 + 2 * Self::count(rows)
    }

    /// The length of the [`Summary`].
    pub fn summary_words(self) -> usize {
        Summary::GROUPS + ((Self::count(self.lists.rows) - 1) >> self.group_shift) as usize + 1
    }

    /// The offsets have one more entry than there are rows, and the tiles cover it.
    #[inline(always)]
    fn count(rows: u64) -> u64 {
        rows / TILE_ROWS + 1
    }

    #[inline(always)]
    fn group_sums(self) -> Words {
        Words(self.sums.at(Summary::GROUPS as u64) as u64)
    }

    #[inline(always)]
    fn tile_sums(self) -> Words {
        Words(self.group_sums().at(Self::count(self.lists.rows)) as u64)
    }
}

/// # Safety
/// The word is alive, and this pass accesses it only atomically.
#[inline(always)]
unsafe fn update(word: *mut u64, update: Update, operand: u64) {
    // SAFETY: the caller's promise. Relaxed: the word is read only after the launch has ended.
    unsafe { Native::update(word as usize, update, operand, Relaxed) };
}

#[inline(always)]
fn value_of_lane(value: u64, lane: u64) -> u64 {
    let half = |bits: u64| u64::from(Native::shuffle(WHOLE_WARP, bits as u32, lane as u32));
    half(value >> 32) << 32 | half(value)
}

/// The sum over the lanes before this one, and over all.
#[inline(always)]
fn scan_warp(value: u64, lane: u64) -> (u64, u64) {
    let (mut before, mut total, mut distance) = (0, value, 1);
    while distance < LANES {
        let other = value_of_lane(total, lane ^ distance);
        before += if lane & distance != 0 { other } else { 0 };
        total += other;
        distance *= 2;
    }
    (before, total)
}

/// Fills the sums.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Measure {
    pub tiles: Tiles,
    pub element: ElementType,
}

impl Pass for Measure {
    const NAME: &'static str = "warpslab_measure";

    #[inline(always)]
    fn warps(&self) -> u64 {
        Tiles::count(self.tiles.lists.rows)
    }

    #[inline(always)]
    unsafe fn run(&self, tile: u64, lane: u64) {
        let Tiles { lists, sums, group_shift } = self.tiles;
        // SAFETY: the lists are only read. The tile's sum is this warp's, and the rest are atomic.
        unsafe {
            let mut sum = 0;
            for row in lanes_items(TILE_ROWS, tile, lane) {
                let (data, shape) = lists.get(row);
                let Some(fault) = lists.fault(data, shape, self.element) else {
                    sum += shape.count();
                    continue;
                };
                let code = row * 8 + fault as u64;
                update(sums.at(Summary::FIRST_FAULT as u64), Update::Max, i64::MAX as u64 - code);
                update(sums.at(Summary::FAULTS as u64), Update::Add, 1);
            }
            let (_, sum) = scan_warp(sum, lane);
            if lane == 0 {
                *self.tiles.tile_sums().at(tile) = sum;
                update(self.tiles.group_sums().at(tile >> group_shift), Update::Add, sum);
            }
        }
    }
}

/// Writes the offsets.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Scan {
    pub tiles: Tiles,
    /// One more than there are rows.
    pub offsets: Words,
}

impl Pass for Scan {
    const NAME: &'static str = "warpslab_scan";

    #[inline(always)]
    fn warps(&self) -> u64 {
        Tiles::count(self.tiles.lists.rows)
    }

    #[inline(always)]
    unsafe fn run(&self, tile: u64, lane: u64) {
        let Tiles { lists, group_shift, .. } = self.tiles;
        // SAFETY: the lists and sums are only read, and each row's offset has one writer.
        unsafe {
            let lanes_share = |words: Words, first: u64, end: u64| {
                let (mut index, mut sum) = (first + lane, 0);
                while index < end {
                    sum += *words.at(index);
                    index += LANES;
                }
                sum
            };
            let group = tile >> group_shift;
            let earlier = lanes_share(self.tiles.group_sums(), 0, group)
                + lanes_share(self.tiles.tile_sums(), group << group_shift, tile);
            let (_, mut start) = scan_warp(earlier, lane);
            for row in lanes_items(TILE_ROWS, tile, lane) {
                let (before, total) = scan_warp(lists.get(row).1.count(), lane);
                if row <= lists.rows {
                    *self.offsets.at(row) = start + before;
                }
                start += total;
            }
        }
    }
}
