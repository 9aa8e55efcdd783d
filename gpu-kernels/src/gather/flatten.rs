//! Copying the rows. Each thread puts together aligned blocks of the result, from whichever rows
//! they hold, so every access is 16 bytes wide however the rows' lengths fall.

use super::pass::{Pass, WARP_ITEMS, Words, lanes_items};
use super::{LANES, Lists};
use crate::platform::grid::{Block, load_block, prefetch, store_block};

const BLOCK_BYTES: u64 = size_of::<Block>() as u64;
const LINE_BYTES: u64 = 128;

/// The bytes of the values that one warp copies.
pub const SPAN_BYTES: u64 = 4096;

/// In a span with more rows than this, most warps would have a lane at the end of a row.
const FEW_ROWS: u64 = 31;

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

/// One warp's bytes of the values, and rows that include all of theirs.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
    first_row: u64,
    last_row: u64,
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

    /// Writes the block at `at`, however many rows it holds.
    ///
    /// # Safety
    /// The block is this thread's. It starts in `row`, and ends no later than `last`.
    #[inline(always)]
    unsafe fn assemble(&self, at: u64, mut row: u64, last: u64) {
        // SAFETY: the caller's promise. Each row that is read has a byte in the block.
        unsafe {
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
        }
    }

    /// A lane's share of a span with many rows.
    ///
    /// # Safety
    /// As for [`Pass::run`].
    #[inline(always)]
    unsafe fn assemble_all(&self, span: Span, lane: u64) {
        let (mut at, mut row) = (span.start + lane * BLOCK_BYTES, span.first_row);
        while at < span.end {
            // SAFETY: the block lies in the span, and no other lane has it.
            unsafe {
                row = self.row_at(at, row, span.last_row);
                self.assemble(at, row, span.last_row);
            }
            at += LANES * BLOCK_BYTES;
        }
    }

    /// A lane's share of the span's blocks that start in a row and go beyond its end. Taken by row,
    /// they keep the lanes busy together.
    ///
    /// # Safety
    /// As for [`Pass::run`].
    #[inline(always)]
    unsafe fn assemble_seams(&self, span: Span, lane: u64) {
        let mut row = span.first_row + lane;
        while row <= span.last_row {
            // SAFETY: a block starts in one row only, so no other lane has it.
            unsafe {
                let (start, end) = (self.start_of(row), self.start_of(row + 1));
                let at = end & !(BLOCK_BYTES - 1);
                if at != end && at >= start && at < span.end {
                    self.assemble(at, row, span.last_row);
                }
            }
            row += LANES;
        }
    }

    /// A lane's share of the span's blocks that lie within one row.
    ///
    /// # Safety
    /// As for [`Pass::run`].
    #[inline(always)]
    unsafe fn copy_interiors(&self, span: Span, lane: u64) {
        const STRIDE: u64 = LANES * BLOCK_BYTES;

        // SAFETY: every byte of the span is in a row, and no other lane has these blocks.
        unsafe {
            let index = span.first_row;
            let mut row = Row { index, start: self.start_of(index), end: self.start_of(index + 1) };
            let mut at = span.start + lane * BLOCK_BYTES;
            // Two at a time, so that the second's loads do not wait for the first's.
            while at < span.end {
                let first = self.fetch_interior(at, span, &mut row);
                let second = self.fetch_interior(at + STRIDE, span, &mut row);
                first.store(self.values + at);
                second.store(self.values + at + STRIDE);
                at += 2 * STRIDE;
            }
        }
    }

    /// Moves on to the row in which the block at `at` starts, and loads it if it ends there too.
    ///
    /// # Safety
    /// As for [`Pass::run`], and the row starts no later than the block.
    #[inline(always)]
    unsafe fn fetch_interior(&self, at: u64, span: Span, row: &mut Row) -> Fetched {
        let mut fetched = Fetched { low: [0; 4], high: [0; 4], skipped: None };
        // SAFETY: every byte of the span is in a row, and each block that is loaded holds one.
        unsafe {
            if at < span.end {
                while row.end <= at {
                    let index = row.index + 1;
                    *row = Row { index, start: row.end, end: self.start_of(index + 1) };
                }
                if at + BLOCK_BYTES <= row.end {
                    let from = self.lists.data(row.index) + (at - row.start);
                    let skipped = from % BLOCK_BYTES;
                    fetched.skipped = Some(skipped as u32);
                    fetched.low = load_block(from - skipped);
                    if skipped != 0 {
                        fetched.high = load_block(from - skipped + BLOCK_BYTES);
                    }
                }
            }
        }
        fetched
    }

    /// Asks for a lane's share of the span's cache lines, so that the whole span is on its way.
    ///
    /// # Safety
    /// As for [`Pass::run`].
    #[inline(always)]
    unsafe fn prefetch(&self, span: Span, lane: u64) {
        let mut at = span.start + lane * LINE_BYTES;
        while at < span.end {
            // SAFETY: the byte is in one of the span's rows.
            unsafe {
                let row = self.row_at(at, span.first_row, span.last_row);
                prefetch(self.lists.data(row) + (at - self.start_of(row)));
            }
            at += LANES * LINE_BYTES;
        }
    }
}

/// A row, and its bytes of the values.
struct Row {
    index: u64,
    start: u64,
    end: u64,
}

/// What a block of the values is cut from.
struct Fetched {
    low: Block,
    high: Block,
    /// `None` if nothing was loaded.
    skipped: Option<u32>,
}

impl Fetched {
    /// # Safety
    /// If it was loaded, the block at the address is this thread's.
    #[inline(always)]
    unsafe fn store(self, address: u64) {
        if let Some(skipped) = self.skipped {
            // SAFETY: the caller's promise.
            unsafe { store_block(address, window(self.low, self.high, skipped)) }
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
    unsafe fn run(&self, index: u64, lane: u64) {
        // SAFETY: the caller's promise. Each block is a seam or an interior, so it has one writer.
        unsafe {
            let span = Span {
                start: index * SPAN_BYTES,
                end: self.value_bytes.min((index + 1) * SPAN_BYTES),
                first_row: *self.first_rows.at(index),
                last_row: *self.first_rows.at(index + 1),
            };
            self.prefetch(span, lane);
            if span.last_row - span.first_row > FEW_ROWS {
                self.assemble_all(span, lane);
            } else {
                self.assemble_seams(span, lane);
                self.copy_interiors(span, lane);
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
        (self.0.warps() + 1).div_ceil(WARP_ITEMS)
    }

    #[inline(always)]
    unsafe fn run(&self, warp: u64, lane: u64) {
        let copy = &self.0;
        for span in lanes_items(WARP_ITEMS, warp, lane).filter(|&span| span <= copy.warps()) {
            let byte = (span * SPAN_BYTES).min(copy.value_bytes - 1);
            // SAFETY: some row holds each byte of the values, and the entry is this thread's.
            unsafe { *copy.first_rows.at(span) = copy.row_at(byte, 0, copy.lists.rows - 1) };
        }
    }
}
