//! Copying the rows. Each thread puts together aligned blocks of the result, from whichever rows
//! they hold, so every access is 16 bytes wide however the rows' lengths fall.

use super::{LANES, Lists, Pass, Words};
use crate::platform::grid::{Block, load_block, store_block};

const BLOCK_BYTES: u64 = size_of::<Block>() as u64;

/// The bytes of the values that one warp copies.
pub const SPAN_BYTES: u64 = 2048;

/// Copies the values.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Flatten {
    pub lists: Lists,
    pub offsets: Words,
    pub element_bytes: u64,
    /// The row that holds each span's first byte, and then the one that holds the last of all.
    pub first_rows: Words,
    /// Aligned and padded to whole blocks. The padding is set to 0.
    pub values: u64,
    /// Not 0.
    pub value_bytes: u64,
}

impl Flatten {
    /// # Safety
    /// The offsets are written, and have this entry.
    #[inline(always)]
    unsafe fn start_of(&self, row: u64) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { *self.offsets.at(row) * self.element_bytes }
    }

    /// The row that holds a byte of the values.
    ///
    /// # Safety
    /// The offsets are written, and that row is one of `first..=last`.
    #[inline(always)]
    unsafe fn row_at(&self, byte: u64, mut first: u64, mut last: u64) -> u64 {
        while first < last {
            let middle = (first + last + 1) >> 1;
            // SAFETY: the caller's promise.
            if unsafe { self.start_of(middle) } <= byte {
                first = middle;
            } else {
                last = middle - 1;
            }
        }
        first
    }

    /// The row's bytes where they fall in the block at `at`, with anything around them, and the
    /// row's end.
    ///
    /// # Safety
    /// The row is sound, and has a byte in that block.
    #[inline(always)]
    unsafe fn part_of(&self, row: u64, at: u64) -> (Block, u64) {
        // SAFETY: a block is loaded only if it holds a byte of the row, and chunks are whole blocks.
        unsafe {
            let (data, start, end) =
                (self.lists.data(row), self.start_of(row), self.start_of(row + 1));
            // Before the row's own start, if that lies within the block.
            let from = data.wrapping_add(at).wrapping_sub(start);
            let (low, skipped) = (from & !(BLOCK_BYTES - 1), (from % BLOCK_BYTES) as u32);
            let needs_high = skipped != 0 && low + BLOCK_BYTES < data + (end - start);
            let first = if at >= start { load_block(low) } else { [0; 4] };
            let second = if needs_high { load_block(low + BLOCK_BYTES) } else { [0; 4] };
            (window(first, second, skipped), end)
        }
    }
}

/// The 16 bytes that follow the first `skipped` of two blocks.
#[inline(always)]
fn window([a, b, c, d]: Block, [e, f, g, h]: Block, skipped: u32) -> Block {
    let [a, b, c, d, e, f] = if skipped & 8 == 0 { [a, b, c, d, e, f] } else { [c, d, e, f, g, h] };
    let [a, b, c, d, e] = if skipped & 4 == 0 { [a, b, c, d, e] } else { [b, c, d, e, f] };
    let join = |low, high| ((u64::from(high) << 32 | u64::from(low)) >> (skipped % 4 * 8)) as u32;
    [join(a, b), join(b, c), join(c, d), join(d, e)]
}

/// The first `kept` bytes of one block, and the rest of another.
#[inline(always)]
fn splice(front: Block, kept: u32, back: Block) -> Block {
    core::array::from_fn(|word| {
        let bytes = kept.saturating_sub(4 * word as u32).min(4);
        let from_back = (u64::MAX << (8 * bytes)) as u32;
        front[word] & !from_back | back[word] & from_back
    })
}

impl Pass for Flatten {
    const NAME: &'static str = "warpslab_flatten";

    #[inline(always)]
    fn warps(&self) -> u64 {
        self.value_bytes.div_ceil(SPAN_BYTES)
    }

    #[inline(always)]
    unsafe fn run(&self, span: u64, lane: u64) {
        let span_end = self.value_bytes.min((span + 1) * SPAN_BYTES);
        let mut at = span * SPAN_BYTES + lane * BLOCK_BYTES;
        // SAFETY: every list is sound, the span's bytes lie in the rows up to `last`, and each block
        // of the values has one writer.
        unsafe {
            let (mut row, last) = (*self.first_rows.at(span), *self.first_rows.at(span + 1));
            while at < span_end {
                row = self.row_at(at, row, last);
                let (mut block, mut end) = self.part_of(row, at);
                while end < at + BLOCK_BYTES {
                    let kept = (end - at) as u32;
                    if end == self.value_bytes {
                        block = splice(block, kept, [0; 4]);
                        break;
                    }
                    row += 1;
                    if self.start_of(row + 1) == end {
                        // There may be any number of empty rows.
                        row = self.row_at(end, row, last);
                    }
                    let next;
                    (next, end) = self.part_of(row, at);
                    block = splice(block, kept, next);
                }
                store_block(self.values + at, block);
                at += LANES * BLOCK_BYTES;
            }
        }
    }
}

/// Fills [`Flatten::first_rows`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Locate(pub Flatten);

impl Pass for Locate {
    const NAME: &'static str = "warpslab_locate";

    #[inline(always)]
    fn warps(&self) -> u64 {
        (self.0.warps() + 1).div_ceil(LANES)
    }

    #[inline(always)]
    unsafe fn run(&self, warp: u64, lane: u64) {
        let (copy, span) = (&self.0, warp * LANES + lane);
        if span <= copy.warps() {
            let byte = (span * SPAN_BYTES).min(copy.value_bytes - 1);
            // SAFETY: some row holds each byte of the values, and the entry is this thread's.
            unsafe { *copy.first_rows.at(span) = copy.row_at(byte, 0, copy.lists.rows - 1) };
        }
    }
}
