//! Going through every chunk of a heap, for leaks and for writes that no call has found yet.

use std::fmt;

use serde::Serialize;
use warpslab_device::internals::{
    class::MIN_CHUNK_BYTES,
    guard::{Guarded, Seal, Sealed},
};

use super::{reporter::Reporter, snapshot::Snapshot};
use crate::{
    error::{Error, Misuse, MisuseKind, Result, Thread},
    heap::seen::MOST_LISTED,
};

const MOST_LEAKS_LISTED: usize = 100_000;
/// How many of each a report prints.
const MOST_PRINTED: usize = 20;

/// A heap's misuses and leaks. It prints as a line for each of the first 20 of both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CheckReport {
    /// All the misuses in the heap's life. Only a checked heap finds any.
    pub misuse_count: u64,
    /// The first 48 of each launch, and those found now or by a reset, up to 1000.
    pub misuses: Vec<Misuse>,
    /// The chunks that are still allocated.
    pub leaked_chunks: u64,
    /// The sum of their sizes.
    pub leaked_bytes: u64,
    /// The first 100,000 of them, by address.
    pub leaks: Vec<Leak>,
}

/// A chunk that was not freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Leak {
    /// Its address.
    pub address: u64,
    /// Its requested size on a checked heap, and otherwise its usable size.
    pub size: u64,
    /// The thread that allocated it, on a checked heap.
    pub thread: Option<Thread>,
}

impl Reporter<'_> {
    /// [`Heap::check`](crate::Heap::check).
    pub fn check(&self) -> Result<CheckReport> {
        let snapshot = self.snapshot()?;
        self.take_in_misuses()?;
        let mut seen = self.heap.journal().misuses().clone();
        let found =
            self.examine_chunks(&snapshot, &self.heap.quarantined_chunks()?, seen.since_reset())?;
        seen.add(found.misuse_count, &found.misuses);
        Ok(CheckReport { misuse_count: seen.count, misuses: seen.listed, ..found })
    }

    /// The live chunks, and the misuses that show in chunks now and are not among the `known`.
    /// `freed` is what the quarantine holds.
    pub(super) fn examine_chunks(
        &self,
        snapshot: &Snapshot,
        freed: &[u64],
        known: &[Misuse],
    ) -> Result<CheckReport> {
        let mut report = CheckReport::default();
        let mut slabs = SlabReader { snapshot, start: 0, words: Vec::new(), error: None };

        for (slab, _) in snapshot.slabs() {
            for chunk in taken_chunks(snapshot, slab)? {
                let (address, size) = (chunk.start as u64, chunk.bytes as u64);
                if self.heap.is_checked() {
                    report.examine(chunk, freed, known, &mut slabs);
                } else {
                    report.add_leak(Leak { address, size, thread: None });
                }
            }
        }
        slabs.error.map_or(Ok(report), Err)
    }
}

/// The chunks that start in a slab, and that the allocator has handed out.
fn taken_chunks(snapshot: &Snapshot, slab: u32) -> Result<Vec<Guarded>> {
    let (descriptor, start) = (snapshot.descriptor(slab), snapshot.layout().slab_start(slab));
    let Some(class) = descriptor.class() else {
        let bytes = descriptor.run_slabs() as usize * snapshot.geometry().slab_bytes();
        return Ok((bytes != 0).then_some(Guarded { start, bytes }).into_iter().collect());
    };
    let (bitmap, bytes) =
        (snapshot.bitmap(slab, descriptor.shape())?, class.chunk_bytes() as usize);
    let indices = 0..(descriptor.shape().capacity as usize).min(bitmap.len() * 64);
    let taken = indices.filter(|index| bitmap[index / 64] >> (index % 64) & 1 != 0);
    Ok(taken.map(|index| Guarded { start: start + index * bytes, bytes }).collect())
}

/// Reads the words of taken chunks, a slab at a time.
struct SlabReader<'heap> {
    snapshot: &'heap Snapshot<'heap>,
    start: usize,
    words: Vec<u64>,
    error: Option<Error>,
}

impl SlabReader<'_> {
    /// Gives 0 after an error.
    fn load(&mut self, address: usize) -> u64 {
        let slab_bytes = self.snapshot.geometry().slab_bytes();
        let start = address - address % slab_bytes;
        if start != self.start && self.error.is_none() {
            // SAFETY: a slab that holds part of a taken chunk is committed.
            match unsafe { self.snapshot.read_words(start, slab_bytes / 8) } {
                Ok(words) => (self.start, self.words) = (start, words),
                Err(error) => (self.words, self.error) = (Vec::new(), Some(error)),
            }
        }
        self.words.get((address - start) / 8).copied().unwrap_or(0)
    }
}

impl CheckReport {
    /// Whether there is neither a misuse nor a leak.
    pub fn is_clean(&self) -> bool {
        self.misuse_count == 0 && self.leaked_chunks == 0
    }

    /// One JSON object, with the fields' names as keys.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("numbers and names always serialise")
    }

    fn examine(&mut self, chunk: Guarded, freed: &[u64], known: &[Misuse], slabs: &mut SlabReader) {
        let slab_bytes = slabs.snapshot.geometry().slab_bytes();
        let slab = (chunk.start - slabs.snapshot.layout().base()) / slab_bytes;
        let is_marked = slabs.snapshot.state(slab as u32).is_marked();
        let mut load = |address| slabs.load(address);
        let sealed = chunk.unseal(Seal(load(chunk.seal_address())));
        let size = sealed.map(|(Sealed::Live(owned) | Sealed::Freed(owned))| owned.size as u64);
        let thread = sealed.map(|_| Thread::of(chunk.caller(&mut load)));
        let misuse = |kind, owners: Option<usize>, written: usize| {
            let chunk = owners.map(|address| address as u64);
            Misuse { kind, address: written as u64, chunk, size, thread }
        };

        let next_freed = freed.get(freed.partition_point(|&address| address < chunk.start as u64));
        let next_freed = next_freed.map(|&address| address as usize);
        match (next_freed.filter(|&address| address < chunk.start + chunk.bytes), sealed) {
            (Some(address), _) => {
                if let Some(written) = chunk.find_late_write(address, load) {
                    self.add_misuse(misuse(MisuseKind::WriteAfterFree, Some(address), written));
                }
            }
            (None, Some(Sealed::Live(owned))) => {
                let (address, size) = (owned.address as u64, owned.size as u64);
                self.add_leak(Leak { address, size, thread });
                if let Some(written) = chunk.find_underflow(owned, &mut load) {
                    self.add_misuse(misuse(MisuseKind::Underflow, Some(owned.address), written));
                }
                if let Some(written) = chunk.find_overflow(owned, load) {
                    self.add_misuse(misuse(MisuseKind::Overflow, Some(owned.address), written));
                }
            }
            // Its free is still going on.
            (None, Some(Sealed::Freed(_))) => {}
            // A lease that the host recalled gives its chunks back without a trace in the bitmap.
            (None, None) if is_marked => {}
            (None, None) => {
                let places = chunk.start..=chunk.start + chunk.bytes.min(slab_bytes);
                let owners = (places.step_by(MIN_CHUNK_BYTES))
                    .find(|&address| chunk.front_ends_at(address, &mut load));
                let found = misuse(MisuseKind::Overflow, owners, chunk.seal_address());
                // A chunk with no seal stays allocated, although its free has reported it.
                let is_this =
                    |known: &Misuse| (known.kind, known.address) == (found.kind, found.address);
                if !known.iter().any(is_this) {
                    self.add_misuse(found);
                }
            }
        }
    }

    fn add_misuse(&mut self, misuse: Misuse) {
        self.misuse_count += 1;
        if self.misuses.len() < MOST_LISTED {
            self.misuses.push(misuse);
        }
    }

    fn add_leak(&mut self, leak: Leak) {
        self.leaked_chunks += 1;
        self.leaked_bytes += leak.size;
        if self.leaks.len() < MOST_LEAKS_LISTED {
            self.leaks.push(leak);
        }
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { misuse_count, leaked_chunks, leaked_bytes, .. } = *self;
        let plural = |count| if count == 1 { "" } else { "s" };
        write!(f, "{misuse_count} misuse{}, ", plural(misuse_count))?;
        write!(f, "{leaked_chunks} leaked chunk{} ({leaked_bytes} bytes)", plural(leaked_chunks))?;
        list(f, &self.misuses, misuse_count, "misuses")?;
        list(f, &self.leaks, leaked_chunks, "leaks")
    }
}

fn list(
    f: &mut fmt::Formatter,
    items: &[impl fmt::Display],
    count: u64,
    name: &str,
) -> fmt::Result {
    let printed = &items[..items.len().min(MOST_PRINTED)];
    printed.iter().try_for_each(|item| write!(f, "\n  {item}"))?;
    match count.saturating_sub(printed.len() as u64) {
        0 => Ok(()),
        more => write!(f, "\n  and {more} more of the {name}"),
    }
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "leak of {} bytes at {:#x}", self.size, self.address)?;
        self.thread.map_or(Ok(()), |thread| write!(f, ", allocated by {thread}"))
    }
}
