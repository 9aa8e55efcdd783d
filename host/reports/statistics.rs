//! A heap's counters, summed up.

use std::fmt;

use serde::Serialize;
use warpslab_device::internals::{
    class::{CLASS_COUNT, Class},
    metadata::{Control, Header, WHOLE_SLABS},
    slab::Role,
};

use super::{reporter::Reporter, snapshot::Snapshot};
use crate::{error::Result, units::Bytes};

/// What a heap holds and has done. It prints as one line.
///
/// A reset restarts the counters, except where a field says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Statistics {
    /// Chunks that are allocated and not freed.
    pub live_chunks: u64,
    /// Their usable bytes: each request rounded up to its size class, or to whole slabs.
    pub live_bytes: u64,
    /// Chunks allocated since creation or the last reset. A `realloc` counts if it moves.
    pub allocations: u64,
    /// Chunks freed since creation or the last reset.
    pub frees: u64,
    /// Requests that got null, other than for size 0. A reset keeps this.
    pub failures: u64,
    /// Frees of pointers from outside the heap, which were ignored. A reset keeps this.
    pub foreign_frees: u64,
    /// The slabs that serve a size class or a run, even if they are empty just now.
    pub used_slab_bytes: u64,
    /// The most that `used_slab_bytes` has been. A reset keeps this.
    pub peak_slab_bytes: u64,
    /// The empty slabs in the cache.
    pub cached_bytes: u64,
    /// The most that the cache may hold, in whole slabs.
    pub cache_cap_bytes: u64,
    /// The memory that the heap holds, metadata included.
    pub committed_bytes: u64,
    /// The part of that which is metadata.
    pub metadata_bytes: u64,
    /// What the heap may grow to.
    pub limit_bytes: u64,
    /// The size of one slab.
    pub slab_bytes: u64,
    /// Slabs taken from the cache.
    pub cache_hits: u64,
    /// Slabs whose bitmap had to be zeroed.
    pub zeroings: u64,
    /// Reused slabs whose bitmap was known to be zero.
    pub zeroings_skipped: u64,
    /// The size classes that have been used, smallest first.
    pub classes: Vec<ClassStatistics>,
    /// Chunks of more than half a slab.
    pub runs: RunStatistics,
}

/// One size class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ClassStatistics {
    /// The size of its chunks.
    pub chunk_bytes: u64,
    /// The slabs that serve it.
    pub slabs: u64,
    /// How many chunks those slabs have room for.
    pub capacity: u64,
    /// How many of them are live.
    pub live_chunks: u64,
    /// Its share of [`Statistics::allocations`].
    pub allocations: u64,
}

/// The chunks that each take a run of whole slabs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RunStatistics {
    /// The slabs that they take.
    pub slabs: u64,
    /// How many are live.
    pub live_chunks: u64,
    /// Their share of [`Statistics::allocations`].
    pub allocations: u64,
}

impl Reporter<'_> {
    /// [`Heap::statistics`](crate::Heap::statistics).
    pub fn statistics(&self) -> Result<Statistics> {
        let snapshot = self.snapshot()?;
        let (mut classes, mut runs) = tabulate(&snapshot);
        let run_slabs = runs.slabs;
        for address in self.heap.quarantined_chunks()? {
            count_as_freed(&snapshot, address, &mut classes, &mut runs);
        }
        let sum = |field: fn(&ClassStatistics) -> u64| {
            classes.iter().map(field).fold(0, u64::wrapping_add)
        };
        let slab_bytes = self.heap.slab_bytes();
        // Some of these counters are signed, and dip below zero while the heap is in use.
        let bytes_of = |slabs| (snapshot.control(slabs) as i64).max(0) as u64 * slab_bytes;

        // The cache may still list slabs that the host has taken away.
        let unused =
            snapshot.slabs().filter(|(_, state)| state.is(Role::Unused) && !state.needs_grant());

        let live_chunks = sum(|class| class.live_chunks) + runs.live_chunks;
        let allocations = sum(|class| class.allocations).wrapping_add(runs.allocations);
        Ok(Statistics {
            live_chunks,
            live_bytes: sum(|class| class.live_chunks * class.chunk_bytes)
                + runs.slabs * slab_bytes,
            allocations,
            frees: allocations.saturating_sub(live_chunks),
            failures: snapshot.control(Control::Failures),
            foreign_frees: snapshot.control(Control::ForeignFrees),
            used_slab_bytes: (sum(|class| class.slabs) + run_slabs) * slab_bytes,
            peak_slab_bytes: bytes_of(Control::PeakSlabsInUse),
            cached_bytes: bytes_of(Control::CachedSlabs).min(unused.count() as u64 * slab_bytes),
            cache_cap_bytes: bytes_of(Control::CacheCapacity),
            committed_bytes: self.heap.committed_bytes(),
            metadata_bytes: snapshot.geometry().metadata_bytes() as u64,
            limit_bytes: self.heap.limit(),
            slab_bytes,
            cache_hits: snapshot.control(Control::CacheHits),
            zeroings: snapshot.control(Control::Zeroings),
            zeroings_skipped: snapshot.control(Control::ZeroingsSkipped),
            classes,
            runs,
        })
    }
}

/// The kernels count chunks when they lease them, so what is still in a slot comes off.
fn tabulate(snapshot: &Snapshot) -> (Vec<ClassStatistics>, RunStatistics) {
    let unused_row = |class: Class| ClassStatistics {
        chunk_bytes: class.chunk_bytes().into(),
        allocations: snapshot.header(class, Header::Allocations),
        ..Default::default()
    };
    let mut classes: Vec<_> = (0..CLASS_COUNT).map(Class).map(unused_row).collect();
    let mut runs = RunStatistics {
        allocations: snapshot.header(WHOLE_SLABS, Header::Allocations),
        ..Default::default()
    };
    for (slab, state) in snapshot.slabs() {
        let descriptor = snapshot.descriptor(slab);
        match state.role() {
            Role::Absent | Role::Unused => {}
            Role::Run => {
                runs.slabs += 1;
                runs.live_chunks += u64::from(descriptor.run_slabs() != 0);
            }
            Role::Chunks(class) => {
                // A kernel that wrote out of bounds can leave any class here.
                let Some(row) = classes.get_mut(class.0 as usize) else { continue };
                let live = snapshot.live_chunks(slab);
                row.allocations = row.allocations.wrapping_sub((state.count() - live).into());
                if snapshot.is_hollow(slab) {
                    continue;
                }
                row.slabs += 1;
                row.capacity += u64::from(descriptor.shape().capacity);
                row.live_chunks += u64::from(live);
            }
        }
    }
    classes.retain(|row| row.allocations != 0 || row.slabs != 0);
    (classes, runs)
}

/// The allocator still counts a chunk that a checked heap holds back.
fn count_as_freed(
    snapshot: &Snapshot,
    address: u64,
    classes: &mut [ClassStatistics],
    runs: &mut RunStatistics,
) {
    // The owner's address may begin a run's second slab, but the byte below it lies in the first.
    let Some((slab, _)) = snapshot.layout().locate(address as usize - 1) else { return };
    let descriptor = snapshot.descriptor(slab);
    let bytes = descriptor.class().map(|class| u64::from(class.chunk_bytes()));
    if let Some(row) = classes.iter_mut().find(|row| Some(row.chunk_bytes) == bytes) {
        row.live_chunks = row.live_chunks.saturating_sub(1);
    } else {
        runs.live_chunks = runs.live_chunks.saturating_sub(1);
        runs.slabs = runs.slabs.saturating_sub(descriptor.run_slabs().into());
    }
}

impl Statistics {
    /// One JSON object, with the fields' names as keys.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("integers and lists of them always serialise")
    }
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { live_chunks, allocations, frees, failures, cache_hits, .. } = self;
        let [live, used, peak] =
            [self.live_bytes, self.used_slab_bytes, self.peak_slab_bytes].map(Bytes);
        let [cached, committed, limit] =
            [self.cached_bytes, self.committed_bytes, self.limit_bytes].map(Bytes);
        write!(
            f,
            "{live_chunks} live chunks ({live}), {allocations} allocations, {frees} frees, \
             {failures} failures; slabs {used} (peak {peak}), {cached} cached, \
             {committed} committed of {limit}; {cache_hits} cache hits, {} zeroings skipped",
            self.zeroings_skipped
        )?;
        match self.foreign_frees {
            0 => Ok(()),
            count => write!(f, "; {count} foreign frees"),
        }
    }
}
