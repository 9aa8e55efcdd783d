//! A list while it is being built. It grows as `warpslab::vector` does in C++.

use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};
use core::{fmt, ptr, slice};

use super::shape::Shape;
use super::{Element, List};
use crate::HeapRef;

const FIRST_BYTES: usize = 256;
/// A vector grows fourfold while it is smaller than this, and twofold after.
const SMALL_BYTES: usize = 4096;

/// A growing row on a chosen heap, which becomes a [`List`].
///
/// Where a `Vec` would end the kernel for lack of memory, this drops the new elements and is marked
/// as failed, which `gather` reports.
#[derive(Debug)]
pub struct Vector<'heap, T: Element> {
    heap: HeapRef<'heap>,
    /// Null, or a chunk with room for `capacity` elements, of which `len` are written.
    chunk: *mut T,
    len: usize,
    capacity: usize,
    failed: bool,
}

impl<'heap, T: Element> Vector<'heap, T> {
    const FIRST_CAPACITY: usize = FIRST_BYTES.div_ceil(size_of::<T>());

    /// Starts with 256 bytes, taken now, while the warp's lanes can still allocate together.
    #[inline]
    pub fn new(heap: HeapRef<'heap>) -> Self {
        Self::with_capacity(heap, Self::FIRST_CAPACITY)
    }

    /// A capacity of 0 puts off the first chunk until it is needed.
    #[inline]
    pub fn with_capacity(heap: HeapRef<'heap>, capacity: usize) -> Self {
        // No heap's slabs are smaller, so every chunk is aligned for its elements.
        const { assert!(align_of::<T>() <= 32, "an element's alignment is at most 32") };
        let chunk: *mut T = heap.malloc(capacity.saturating_mul(size_of::<T>())).cast();
        // If there was no room, nothing is missing yet: the first element asks again.
        let capacity = if chunk.is_null() { 0 } else { capacity };
        Self { heap, chunk, len: 0, capacity, failed: false }
    }

    /// Adds an element.
    #[inline]
    pub fn push(&mut self, value: T) {
        self.extend_from_slice(&[value]);
    }

    /// Adds all of the elements, or none.
    #[inline]
    pub fn extend_from_slice(&mut self, values: &[T]) {
        if values.len() <= self.capacity - self.len || self.grow(values.len()) {
            for &value in values {
                // SAFETY: the chunk has room for all the values after `len`.
                unsafe { self.chunk.add(self.len).write(value) };
                self.len += 1;
            }
        }
    }

    /// Keeps at most the first `len` elements.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Whether elements are missing because the heap had no room.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failed
    }

    #[inline]
    fn grow(&mut self, more: usize) -> bool {
        let factor = if self.capacity * size_of::<T>() < SMALL_BYTES { 4 } else { 2 };
        let wanted = (self.capacity * factor).max(Self::FIRST_CAPACITY).max(self.len + more);
        let mut moved = ptr::null_mut();
        if !self.failed && wanted <= Shape::MAX_COUNT {
            // SAFETY: the chunk is null or ours, and the size is not 0, so a failure leaves it.
            moved = unsafe { self.heap.realloc(self.chunk.cast(), wanted * size_of::<T>()) };
        }
        self.failed = moved.is_null();
        if !self.failed {
            (self.chunk, self.capacity) = (moved.cast(), wanted);
        }
        !self.failed
    }

    #[inline]
    fn start(&self) -> *mut T {
        if self.chunk.is_null() { ptr::dangling_mut() } else { self.chunk }
    }
}

impl<T: Element> Deref for Vector<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` elements are written, and ours.
        unsafe { slice::from_raw_parts(self.start(), self.len) }
    }
}

impl<T: Element> DerefMut for Vector<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { slice::from_raw_parts_mut(self.start(), self.len) }
    }
}

impl<T: Element> Extend<T> for Vector<'_, T> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.push(value));
    }
}

impl fmt::Write for Vector<'_, u8> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.extend_from_slice(text.as_bytes());
        if self.failed { Err(fmt::Error) } else { Ok(()) }
    }
}

impl<T: Element> Drop for Vector<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the chunk is null or ours.
        unsafe { self.heap.free(self.chunk.cast()) }
    }
}

impl<T: Element> From<Vector<'_, T>> for List<T> {
    #[inline]
    fn from(vector: Vector<'_, T>) -> Self {
        let vector = ManuallyDrop::new(vector);
        let list = Self::from_chunk(vector.chunk, vector.len);
        Self::with_shape(list.data, list.shape.failed_if(vector.failed))
    }
}
