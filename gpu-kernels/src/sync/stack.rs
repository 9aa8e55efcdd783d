//! A fixed-capacity lock-free stack.
//!
//! Nodes sit on one of two index-linked lists, the vacant and the filled. A push moves a node
//! from the first to the second and a pop moves it back; in between, the node and its value
//! belong to the thread that is moving it. Each list's head carries a tag that rises with every
//! change, so a compare-and-swap from an old head fails even if the same node is on top again.
//! That holds unless a thread sleeps through an exact multiple of 2^44 changes.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::word::Word;
use crate::platform::{Native, Platform, space::is_thread_private};

const INDEX_BITS: u32 = 20;

/// The index that ends a list. Nodes have the indices below it.
pub const END: u32 = (1 << INDEX_BITS) - 1;

/// The head of a list: the top node's index in the low 20 bits, and a wrapping 44-bit tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head(pub u64);

impl Head {
    /// The top node, or [`END`].
    pub const fn index(self) -> u32 {
        self.0 as u32 & END
    }

    /// The head that follows this one, with `index` on top.
    const fn then(self, index: u32) -> Self {
        let tag = (self.0 >> INDEX_BITS) + 1;
        Self(tag << INDEX_BITS | index as u64)
    }
}

/// Where a stack keeps its heads, links and values. The provided methods are the algorithm.
///
/// # Safety
///
/// Every head, link and value is a separate location that only the provided methods use. At the
/// start, each node is on the vacant list and the filled list is empty.
pub unsafe trait Nodes<P: Platform> {
    /// What the stack holds.
    type Value;

    /// The [`Head`] of the list of nodes without a value.
    fn vacant(&self) -> Word<P>;

    /// The [`Head`] of the list of nodes with a value.
    fn filled(&self) -> Word<P>;

    /// The index of the node below `node`.
    ///
    /// # Safety
    /// `node` is one of this stack's.
    unsafe fn link(&self, node: u32) -> Word<P>;

    /// # Safety
    /// The caller has taken `node` off the vacant list.
    unsafe fn write(&self, node: u32, value: Self::Value);

    /// # Safety
    /// The caller has taken `node` off the filled list.
    unsafe fn read(&self, node: u32) -> Self::Value;

    /// See [`Stack::push`].
    #[inline]
    fn push(&self, value: Self::Value) -> Result<(), Self::Value> {
        let Some(node) = unlink(self, self.vacant()) else {
            return Err(value);
        };
        // SAFETY: the node has just come off the vacant list.
        unsafe { self.write(node, value) };
        link(self, self.filled(), node);
        Ok(())
    }

    /// See [`Stack::pop`].
    #[inline]
    fn pop(&self) -> Option<Self::Value> {
        let node = unlink(self, self.filled())?;
        // SAFETY: the node has just come off the filled list.
        let value = unsafe { self.read(node) };
        link(self, self.vacant(), node);
        Some(value)
    }
}

/// Takes the top node off `list`. A retry means that another thread changed the list.
#[inline(always)]
fn unlink<P: Platform>(nodes: &(impl Nodes<P> + ?Sized), list: Word<P>) -> Option<u32> {
    // Acquire, here and on a failed swap: pairs with the release in `link`, so that the top
    // node's link and value are at least as new as the head.
    let mut head = Head(list.load(Acquire));
    while head.index() != END {
        // SAFETY: a list holds only this stack's nodes.
        // Relaxed: if the node has moved on since, so has the tag, and the swap fails.
        let below = unsafe { nodes.link(head.index()) }.load(Relaxed) as u32;
        match list.compare_and_swap(head.0, head.then(below).0, Acquire) {
            Ok(()) => return Some(head.index()),
            Err(current) => head = Head(current),
        }
    }
    None
}

/// Puts a node from `unlink` on top of `list`. A retry means that another thread changed it.
#[inline(always)]
fn link<P: Platform>(nodes: &(impl Nodes<P> + ?Sized), list: Word<P>, node: u32) {
    // Relaxed: the swap checks the head, and nothing is read through it.
    let mut head = Head(list.load(Relaxed));
    loop {
        // SAFETY: `unlink` returns only this stack's nodes.
        unsafe { nodes.link(node) }.store(head.index().into());
        // Release: publishes the link, and our access to the value, to the acquires in `unlink`.
        match list.compare_and_swap(head.0, head.then(node).0, Release) {
            Ok(()) => return,
            Err(current) => head = Head(current),
        }
    }
}

/// A lock-free stack of up to `CAPACITY` values, for CPU or GPU threads.
///
/// It holds no pointers, so the host can build one and copy it to the device. There it may be
/// a local variable or lie in global memory, as a `static` or a chunk does, but not in shared memory.
///
/// ```
/// let stack = warpslab_device::Stack::<u32, 1>::new();
/// assert_eq!(stack.push(7), Ok(()));
/// assert_eq!(stack.push(8), Err(8));
/// assert_eq!(stack.pop(), Some(7));
/// assert_eq!(stack.pop(), None);
/// ```
///
/// Nodes have 20-bit indices, so a capacity above 2^20 - 1 does not compile:
///
/// ```compile_fail,E0080
/// static TOO_LARGE: warpslab_device::Stack<u8, { 1 << 20 }> = warpslab_device::Stack::new();
/// ```
#[repr(C)]
pub struct Stack<T: Copy, const CAPACITY: usize> {
    vacant: UnsafeCell<u64>,
    filled: UnsafeCell<u64>,
    links: UnsafeCell<[u64; CAPACITY]>,
    values: UnsafeCell<[MaybeUninit<T>; CAPACITY]>,
}

// SAFETY: heads and links are accessed atomically, and a value only by the one thread that holds
// its node. Values pass between threads, hence `Send`.
unsafe impl<T: Copy + Send, const CAPACITY: usize> Sync for Stack<T, CAPACITY> {}

impl<T: Copy, const CAPACITY: usize> Stack<T, CAPACITY> {
    /// An empty stack.
    pub const fn new() -> Self {
        const { assert!(CAPACITY <= END as usize, "a stack holds at most 2^20 - 1 values") };
        let mut links = [END as u64; CAPACITY];
        let mut top = END as u64;
        let mut node = 0;
        while node < CAPACITY {
            links[node] = top;
            top = node as u64;
            node += 1;
        }
        Self {
            vacant: UnsafeCell::new(top),
            filled: UnsafeCell::new(END as u64),
            links: UnsafeCell::new(links),
            values: UnsafeCell::new([MaybeUninit::uninit(); CAPACITY]),
        }
    }

    /// Adds a value, or hands it back if the stack is full.
    ///
    /// A push or pop in progress occupies one place, so the stack can be full a little early.
    #[inline]
    pub fn push(&self, value: T) -> Result<(), T> {
        if !is_thread_private(&raw const *self as usize) {
            return Inline(self).push(value);
        }
        // SAFETY: no other thread can reach the stack, so a node off the vacant list is ours.
        unsafe {
            let Some(node) = self.move_top(&self.vacant, &self.filled) else { return Err(value) };
            Inline(self).write(node, value);
        }
        Ok(())
    }

    /// Removes the value whose push finished last.
    #[inline]
    pub fn pop(&self) -> Option<T> {
        if !is_thread_private(&raw const *self as usize) {
            return Inline(self).pop();
        }
        // SAFETY: no other thread can reach the stack, so the node keeps its value until we read it.
        unsafe { self.move_top(&self.filled, &self.vacant).map(|node| Inline(self).read(node)) }
    }

    /// Moves a node between the lists without atomics, which a GPU thread's own memory lacks.
    ///
    /// # Safety
    /// The lists are this stack's, and no other thread uses it.
    unsafe fn move_top(&self, from: &UnsafeCell<u64>, to: &UnsafeCell<u64>) -> Option<u32> {
        // SAFETY: the caller's promise makes these the only references, to three separate fields.
        let (from, to, links) =
            unsafe { (&mut *from.get(), &mut *to.get(), &mut *self.links.get()) };
        let node = Head(*from).index();
        // `END` lies beyond every capacity.
        let link = links.get_mut(node as usize)?;
        *from = Head(*from).then(*link as u32).0;
        *link = Head(*to).index().into();
        *to = Head(*to).then(node).0;
        Some(node)
    }
}

impl<T: Copy, const CAPACITY: usize> Default for Stack<T, CAPACITY> {
    fn default() -> Self {
        Self::new()
    }
}

/// Keeps the [`Nodes`] methods off the public type.
struct Inline<'a, T: Copy, const CAPACITY: usize>(&'a Stack<T, CAPACITY>);

// SAFETY: the fields are private and separate, and `new` puts every node on the vacant list.
unsafe impl<T: Copy, const CAPACITY: usize> Nodes<Native> for Inline<'_, T, CAPACITY> {
    type Value = T;

    fn vacant(&self) -> Word<Native> {
        // SAFETY: the stack is borrowed for the whole operation.
        unsafe { Word::at(self.0.vacant.get() as usize) }
    }

    fn filled(&self) -> Word<Native> {
        // SAFETY: the stack is borrowed for the whole operation.
        unsafe { Word::at(self.0.filled.get() as usize) }
    }

    unsafe fn link(&self, node: u32) -> Word<Native> {
        // SAFETY: the stack is borrowed for the whole operation, and the node is in bounds.
        unsafe { Word::at(self.0.links.get().cast::<u64>().add(node as usize) as usize) }
    }

    unsafe fn write(&self, node: u32, value: T) {
        // SAFETY: the node is in bounds and the caller's alone.
        unsafe { self.0.values.get().cast::<T>().add(node as usize).write(value) }
    }

    unsafe fn read(&self, node: u32) -> T {
        // SAFETY: the node is in bounds and the caller's alone, and a push wrote its value.
        unsafe { self.0.values.get().cast::<T>().add(node as usize).read() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tag_wraps_without_touching_the_index() {
        assert_eq!(Head(u64::MAX).then(5), Head(5));
        assert_eq!(Head(5).then(END), Head(1 << INDEX_BITS | END as u64));
    }

    #[test]
    fn values_come_back_in_reverse_and_nodes_are_reused() {
        let stack = Stack::<u8, 3>::new();
        for _ in 0..2 {
            assert_eq!(
                [1, 2, 3, 4].map(|value| stack.push(value)),
                [Ok(()), Ok(()), Ok(()), Err(4)]
            );
            assert_eq!([(); 4].map(|()| stack.pop()), [Some(3), Some(2), Some(1), None]);
        }
        assert_eq!(Stack::<u8, 0>::new().push(1), Err(1));
    }
}
