//! The slab cache: a bounded number of empty slabs, which stay committed when the heap is trimmed.
//!
//! It is split over several stacks, because threads take turns at a stack's head. A counter lets
//! in only as many pushes and pops as can succeed, and deals them out over the stacks. The counter
//! is relaxed: when it is off, a slab goes to the pool instead, or is fetched a moment later.

use core::sync::atomic::Ordering::Relaxed;

use super::{Held, Metadata};
use crate::layout::metadata::{Control, Entry, MAX_CACHE_SHARDS};
use crate::platform::Platform;
use crate::sync::stack::{END, Nodes};
use crate::sync::word::Word;

/// How many stacks a cache of `capacity` slabs has: a power of two, with at least four slabs to
/// each if there are several. Stack `s` owns the nodes whose index is `s` modulo that number.
#[inline(always)]
pub fn shard_count(capacity: u32) -> u32 {
    1 << (capacity / 4).clamp(1, MAX_CACHE_SHARDS).ilog2()
}

/// One of the cache's stacks.
struct Shard<P> {
    metadata: Metadata<P>,
    index: u32,
}

// SAFETY: the layout keeps heads, links and values apart, and `format_cache` fills the vacant list.
unsafe impl<P: Platform> Nodes<P> for Shard<P> {
    type Value = u32;

    #[inline(always)]
    fn vacant(&self) -> Word<P> {
        self.metadata.word(self.metadata.layout.cache_heads(self.index)[0])
    }

    #[inline(always)]
    fn filled(&self) -> Word<P> {
        self.metadata.word(self.metadata.layout.cache_heads(self.index)[1])
    }

    #[inline(always)]
    unsafe fn link(&self, node: u32) -> Word<P> {
        self.metadata.entry(node, Entry::CacheLink)
    }

    #[inline(always)]
    unsafe fn write(&self, node: u32, slab: u32) {
        self.metadata.entry(node, Entry::CacheValue).store(slab.into());
    }

    #[inline(always)]
    unsafe fn read(&self, node: u32) -> u32 {
        // Relaxed: the stack orders this after the push.
        self.metadata.entry(node, Entry::CacheValue).load(Relaxed) as u32
    }
}

impl<P: Platform> Metadata<P> {
    /// Sets up an empty cache. `capacity` is at most the number of slabs.
    pub(crate) fn format_cache(self, capacity: u32) {
        self.control(Control::CacheCapacity).store(capacity.into());
        let shards = shard_count(capacity);
        let or_end = |node: u32| u64::from(if node < capacity { node } else { END });
        for index in 0..shards {
            let shard = Shard { metadata: self, index };
            shard.vacant().store(or_end(index));
            shard.filled().store(END.into());
        }
        for node in 0..capacity {
            self.entry(node, Entry::CacheLink).store(or_end(node + shards));
        }
    }

    /// Puts one slab away. Only the heap's lowest are cached: scattered ones would break up the pool
    /// for long leases and runs.
    #[inline(always)]
    pub(crate) fn shelve(self, held: Held) {
        let (slab, count) = held.spend();
        debug_assert!(count == 1);
        if slab < (2 * self.cache_capacity()).max(64) {
            self.cache(Held::won(slab, 1));
        } else {
            self.pool().give(Held::won(slab, 1));
        }
    }

    /// Caches one slab, or gives it to the pool if the cache is full.
    #[inline(never)]
    pub(crate) fn cache(self, held: Held) {
        let (slab, _) = held.spend();
        let cached = self.control(Control::CachedSlabs);
        let capacity = self.cache_capacity();
        if (cached.load(Relaxed) as i64) < capacity.into() {
            let place = cached.add(1, Relaxed) as i64;
            if place < capacity.into()
                && self.any_shard(capacity, place, |shard| shard.push(slab).ok()).is_some()
            {
                return;
            }
            cached.sub(1, Relaxed);
        }
        self.pool().give(Held::won(slab, 1));
    }

    /// Roughly how many slabs the cache holds.
    #[inline(always)]
    pub(crate) fn cached(self) -> u32 {
        (self.control(Control::CachedSlabs).load(Relaxed) as i32).max(0) as u32
    }

    /// Takes a slab from the cache.
    #[inline(never)]
    pub(crate) fn take_cached(self) -> Option<Held> {
        let cached = self.control(Control::CachedSlabs);
        let capacity = self.cache_capacity();
        let place = cached.sub(1, Relaxed) as i64 - 1;
        let slab = if place >= 0 { self.any_shard(capacity, place, Shard::pop) } else { None };
        if slab.is_none() {
            cached.add(1, Relaxed);
        }
        slab.map(|slab| Held::won(slab, 1))
    }

    /// Moves the cached slabs to the pool, where they can join a run.
    pub(crate) fn flush_cache(self) {
        for _ in 0..self.cache_capacity() {
            let Some(slab) = self.take_cached() else { break };
            self.pool().give(slab);
        }
    }

    #[inline(always)]
    pub(crate) fn cache_capacity(self) -> u32 {
        self.constant(Control::CacheCapacity) as u32
    }

    /// Tries each stack, beginning with the one that `place` in the cache belongs to.
    #[inline(always)]
    fn any_shard<T>(
        self,
        capacity: u32,
        place: i64,
        attempt: impl Fn(&Shard<P>) -> Option<T>,
    ) -> Option<T> {
        let shards = shard_count(capacity);
        (0..shards).find_map(|step| {
            attempt(&Shard {
                metadata: self,
                index: (place as u32).wrapping_add(step) & (shards - 1),
            })
        })
    }
}
