//! Checking and freeing the caller's lists.
//!
//! The allocator cannot say whether one chunk of a slab in use is free. So that a copy of gathered
//! lists is not freed again, a chunk gets a tombstone over its first word before it is freed. Its
//! next owner's elements overwrite that.

use super::pass::{Pass, WARP_ITEMS, Words, lanes_items};
use crate::HeapRef;
use crate::list::shape::{ElementType, Shape};

/// In a longer array, only one chunk in 1024 has its tombstone written and checked, since a warp
/// waits for each.
const FEW_ROWS: u64 = 1 << 16;

/// A scrambled address, which no elements equal but by a chance of one in 2^64.
#[inline(always)]
fn tombstone(data: u64) -> u64 {
    (data ^ 0x6761_7468_6572_6564).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Why a list cannot be gathered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    NotAList,
    Stale,
    /// Its address is not that of a chunk which is in use and holds its elements.
    NoChunk,
    WrongType,
    Failed,
}

impl Fault {
    pub const ALL: [Self; 5] =
        [Self::NotAList, Self::Stale, Self::NoChunk, Self::WrongType, Self::Failed];
}

/// An array of lists, which are said to be on a heap.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Lists {
    pub heap: u64,
    /// Two for each row.
    pub words: Words,
    pub rows: u64,
}

impl Lists {
    /// # Safety
    /// The array is alive and has this row, which no other thread writes.
    #[inline(always)]
    pub(super) unsafe fn data(self, row: u64) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { *self.words.at(2 * row) }
    }

    /// An empty list's beyond the last row.
    ///
    /// # Safety
    /// The array is alive, and no other thread writes this row.
    #[inline(always)]
    pub(super) unsafe fn get(self, row: u64) -> (u64, Shape) {
        if row >= self.rows {
            return (0, Shape(0));
        }
        // SAFETY: the caller's promise.
        unsafe { (self.data(row), Shape(*self.words.at(2 * row + 1))) }
    }

    /// # Safety
    /// The heap is alive.
    #[inline(always)]
    pub(super) unsafe fn fault(self, data: u64, shape: Shape, of: ElementType) -> Option<Fault> {
        // SAFETY: the caller's promise.
        unsafe { self.ownership_fault(data, shape) }.or_else(|| {
            if shape != Shape(0) && !shape.element().matches(of) {
                return Some(Fault::WrongType);
            }
            shape.has_failed().then_some(Fault::Failed)
        })
    }

    /// Whether the list's chunk takes part. The elements must cover the word, with no padding.
    #[inline(always)]
    fn has_grave(self, data: u64, shape: Shape) -> bool {
        let covers_word = shape.bytes() >= 8 && !shape.element().is_opaque();
        covers_word && (self.rows <= FEW_ROWS || tombstone(data) >> 54 == 0)
    }

    /// What would make it wrong to read or free the list's chunk.
    ///
    /// # Safety
    /// The heap is alive.
    #[inline(always)]
    unsafe fn ownership_fault(self, data: u64, shape: Shape) -> Option<Fault> {
        if (data, shape) == (0, Shape(0)) {
            return None;
        }
        if (data, shape) == (0, Shape::STALE) {
            return Some(Fault::Stale);
        }
        if !shape.is_plausible() {
            return Some(Fault::NotAList);
        }
        // SAFETY: the heap is alive. For an address in no slab that is in use, the allocator reads
        // only its metadata and gives 0.
        let room = unsafe { HeapRef::from_raw(self.heap).usable_size(data as *const u8) } as u64;
        let is_chunk = data == 0 || room != 0 && data.is_multiple_of(16);
        if !is_chunk || room < shape.bytes() {
            return Some(Fault::NoChunk);
        }
        // SAFETY: the word lies in a slab that is in use, and so has memory.
        let is_freed =
            self.has_grave(data, shape) && unsafe { *Words(data).at(0) } == tombstone(data);
        is_freed.then_some(Fault::NoChunk)
    }
}

/// Frees the lists' chunks, and leaves the lists stale.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Release {
    pub lists: Lists,
    /// 0 if the lists have not been measured. Those that own no chunk of the heap then stay as they are.
    pub all_are_sound: u64,
}

impl Pass for Release {
    const NAME: &'static str = "warpslab_release";

    #[inline(always)]
    fn warps(&self) -> u64 {
        self.lists.rows.div_ceil(WARP_ITEMS)
    }

    #[inline(always)]
    unsafe fn run(&self, warp: u64, lane: u64) {
        let lists = self.lists;
        for row in lanes_items(WARP_ITEMS, warp, lane) {
            // SAFETY: the row is this thread's, and so is the chunk of a list that has no fault.
            unsafe {
                let (data, shape) = lists.get(row);
                let owned = self.all_are_sound != 0 || lists.ownership_fault(data, shape).is_none();
                if owned && row < lists.rows {
                    *lists.words.at(2 * row) = 0;
                    *lists.words.at(2 * row + 1) = Shape::STALE.0;
                }
                if owned && lists.has_grave(data, shape) {
                    *Words(data).at(0) = tombstone(data);
                }
                HeapRef::from_raw(lists.heap).free(if owned { data } else { 0 } as *mut u8);
            }
        }
    }
}
