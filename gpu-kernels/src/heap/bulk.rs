//! Clearing and copying chunks. The lanes that call together share the long ranges, which is
//! quicker than one lane alone and lets their accesses coalesce.

use crate::layout::class::MIN_CHUNK_BYTES;
use crate::platform::Platform;
use crate::sync::group::{Group, PartialWarp};

/// Stands for the source of a range that is to be cleared.
const ZEROS: usize = 0;

/// Clears `bytes` at `to`.
///
/// # Safety
/// As for [`Platform::zero`].
#[inline(always)]
pub(crate) unsafe fn zero<P: Platform>(to: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if !share_if_long::<P>(ZEROS, to, bytes) {
            P::zero(to, bytes);
        }
    }
}

/// Copies `bytes` from one chunk to another.
///
/// # Safety
/// As for [`Platform::copy`].
#[inline(always)]
pub(crate) unsafe fn copy<P: Platform>(from: usize, to: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if !share_if_long::<P>(from, to, bytes) {
            P::copy(from, to, bytes);
        }
    }
}

/// Helps with the group's long ranges, and returns whether the caller's was one of them.
///
/// # Safety
/// As for [`copy`], or for [`zero`] if `from` is [`ZEROS`].
#[inline(always)]
unsafe fn share_if_long<P: Platform>(from: usize, to: usize, bytes: usize) -> bool {
    let Some(group) = PartialWarp::<P>::enter() else { return false };
    // Every lane has a piece of such a range.
    let is_long = bytes >= MIN_CHUNK_BYTES * group.lanes().count_ones() as usize;
    let owners = group.ballot(is_long);
    // Lends the ranges to the group, and ends the call for a group with no long one.
    group.sync();
    if owners != 0 {
        // SAFETY: the caller's promise, which each of the owners has made too.
        unsafe { share(group, owners, from, to, bytes) };
    }
    is_long
}

/// Writes the range of each of the `owners` in turn, and leaves the group in sync.
///
/// # Safety
/// As for [`share_if_long`], for each of the owners. The group is in sync.
#[inline(never)]
unsafe fn share<P: Platform>(
    group: PartialWarp<P>,
    mut owners: u32,
    from: usize,
    to: usize,
    bytes: usize,
) {
    let stride = MIN_CHUNK_BYTES * group.lanes().count_ones() as usize;
    while owners != 0 {
        let of_owner = |value| group.shuffle_wide(value as u64, owners.trailing_zeros()) as usize;
        let (from, to, bytes) = (of_owner(from), of_owner(to), of_owner(bytes));
        let mut at = MIN_CHUNK_BYTES * group.rank(group.lanes()) as usize;
        while at < bytes {
            // SAFETY: the owner has lent the range until the barrier, and no other lane has this piece.
            unsafe {
                match from {
                    ZEROS => P::zero(to + at, MIN_CHUNK_BYTES),
                    _ => P::copy(from + at, to + at, MIN_CHUNK_BYTES),
                }
            }
            at += stride;
        }
        owners &= owners - 1;
    }
    // Puts the group's accesses before each owner's use of its new chunk, and its free of the old.
    group.sync();
}
