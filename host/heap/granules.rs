//! A growing heap's addresses, divided into the granules in which memory comes and goes.

use std::{ops::Range, time::Instant};

use warpslab_device::internals::geometry::Geometry;

use crate::{error::Result, memory::address_range::AddressRange};

/// One live chunk keeps at most this much committed.
pub(crate) const LARGEST_GRANULE_BYTES: u64 = 32 << 20;
/// Granules that share the driver call which makes them usable.
const BATCH_GRANULES: usize = 16;

#[derive(Debug)]
struct Granule {
    offset: u64,
    bytes: u64,
    /// No slab lies in two granules, since both are aligned to their sizes.
    slabs: Range<u32>,
    is_committed: bool,
    /// Hint: the host has closed its slabs, and not granted them since.
    is_closed: bool,
}

/// Granule 0 holds the metadata, and stays committed.
#[derive(Debug)]
pub(crate) struct Granules {
    range: AddressRange,
    granules: Vec<Granule>,
}

impl Granules {
    /// Divides a range whose slabs begin at `base`. Granules are about an eighth of their offset,
    /// so that a small heap is trimmed finely and a large one grows in few driver calls.
    pub fn new(range: AddressRange, geometry: Geometry, base: u64) -> Self {
        let (slabs_offset, granularity) = (base - range.start(), range.granularity());
        let slab_at = |offset: u64| {
            let slab = offset.saturating_sub(slabs_offset) / geometry.slab_bytes() as u64;
            slab.min(geometry.slab_count().into()) as u32
        };
        let mut granules = Vec::new();
        let (mut offset, mut end) = (0, slabs_offset.next_multiple_of(granularity));
        while offset == 0 || slab_at(offset) < geometry.slab_count() {
            granules.push(Granule {
                offset,
                bytes: end - offset,
                slabs: slab_at(offset)..slab_at(end),
                is_committed: false,
                is_closed: false,
            });
            let bytes = (1 << (end / 8).ilog2()).min(LARGEST_GRANULE_BYTES).max(granularity);
            (offset, end) = (end, (end + bytes).min(range.bytes()));
        }
        Self { range, granules }
    }

    pub fn committed_bytes(&self) -> u64 {
        self.granules
            .iter()
            .filter(|granule| granule.is_committed)
            .map(|granule| granule.bytes)
            .sum()
    }

    /// The size of the granule that holds the metadata.
    pub fn least_bytes(&self) -> u64 {
        self.granules[0].bytes
    }

    /// The slabs of each committed granule.
    pub fn committed_slabs(&self) -> impl Iterator<Item = Range<u32>> {
        let committed = self.granules.iter().filter(|granule| granule.is_committed);
        committed.map(|granule| granule.slabs.clone())
    }

    /// The first slab that has no memory.
    pub fn lowest_uncommitted(&self) -> Option<u32> {
        self.granules
            .iter()
            .find(|granule| !granule.is_committed)
            .map(|granule| granule.slabs.start)
    }

    /// Commits the metadata, and as many whole granules more as keep the total within `bytes`.
    pub fn commit_start(&mut self, bytes: u64) -> Result<()> {
        let within =
            self.granules.partition_point(|granule| granule.offset + granule.bytes <= bytes);
        let end = within.max(1);
        self.commit(0..end, end, None).map(drop)
    }

    /// Commits the lowest granules until the total is `bytes`, or all are. If that fails it keeps none.
    pub fn commit_total(&mut self, bytes: u64) -> Result<()> {
        let end = self.end_of_gain(0, bytes.saturating_sub(self.committed_bytes()));
        self.commit(0..end, end, None).map(drop)
    }

    /// Commits the `needed` slabs and, if any lacked memory, those after them for a gain of `step`
    /// bytes. Gives slabs that all have memory, from the granule of the first that is needed. Past the
    /// deadline it starts no further batch of granules.
    ///
    /// It takes nothing if the needed slabs would take more than `room` bytes, or cannot be had.
    pub fn commit_for(
        &mut self,
        needed: Range<u32>,
        step: u64,
        room: u64,
        deadline: Instant,
    ) -> Option<Range<u32>> {
        let first = self.granules.partition_point(|granule| granule.slabs.end <= needed.start);
        let needed_end =
            self.granules.partition_point(|granule| granule.slabs.end < needed.end) + 1;
        let missing = self.granules.get(first..needed_end)?.iter().filter(|g| !g.is_committed);
        let end = match missing.map(|granule| granule.bytes).sum() {
            // The kernel has yet to be told of memory that the heap holds.
            0 => {
                let limit = self.granules[first].offset + step;
                let held = |granule: &&Granule| granule.is_committed && granule.offset < limit;
                first + self.granules[first..].iter().take_while(held).count()
            }
            missing if missing > room => return None,
            _ => self.end_of_gain(first, step.min(room / 2)),
        };
        let end = self.commit(first..end.max(needed_end), needed_end, Some(deadline)).ok()?;
        Some(self.reopen(first..end))
    }

    pub fn note_closed(&mut self, indices: impl Iterator<Item = usize>) {
        indices.for_each(|index| self.granules[index].is_closed = true);
    }

    /// Slabs that a give-back closed but did not get to unmap, which cost nothing to grant.
    pub fn take_closed(&mut self) -> Option<Range<u32>> {
        let is_held = |granule: &Granule| granule.is_closed && granule.is_committed;
        let first = self.granules.iter().position(is_held)?;
        let count = self.granules[first..].iter().take_while(|granule| is_held(granule)).count();
        Some(self.reopen(first..first + count))
    }

    fn reopen(&mut self, indices: Range<usize>) -> Range<u32> {
        let granules = &mut self.granules[indices];
        granules.iter_mut().for_each(|granule| granule.is_closed = false);
        granules[0].slabs.start..granules[granules.len() - 1].slabs.end
    }

    /// The committed granules that could be given back, lowest first.
    pub fn releasable(&self) -> impl Iterator<Item = Releasable> {
        let committed = self.granules.iter().enumerate().skip(1).filter(|(_, g)| g.is_committed);
        committed.map(|(index, granule)| Releasable {
            index,
            bytes: granule.bytes,
            slabs: granule.slabs.clone(),
        })
    }

    /// # Safety
    /// Nothing is using the granule's slabs, or will before it is committed again.
    pub unsafe fn release(&mut self, index: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.range.decommit(self.granules[index].offset) }?;
        (self.granules[index].is_committed, self.granules[index].is_closed) = (false, false);
        Ok(())
    }

    /// The end of the granules from `first` whose commit would add `bytes`, or of all.
    fn end_of_gain(&self, first: usize, mut bytes: u64) -> usize {
        let mut end = first;
        for (index, granule) in self.granules.iter().enumerate().skip(first) {
            if bytes != 0 && !granule.is_committed {
                (bytes, end) = (bytes.saturating_sub(granule.bytes), index + 1);
            }
        }
        end
    }

    /// Commits those of `indices` that have no memory, and gives the end of those that now have. A
    /// failure before `needed_end` undoes the rest, and a later one only ends the work.
    fn commit(
        &mut self,
        indices: Range<usize>,
        needed_end: usize,
        deadline: Option<Instant>,
    ) -> Result<usize> {
        let lacking: Vec<_> =
            indices.clone().filter(|&index| !self.granules[index].is_committed).collect();
        let mut done = 0;
        while let Some(&next) = lacking.get(done) {
            if done != 0 && deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Ok(next);
            }
            let adjacent = lacking[done..].iter().zip(next..).take_while(|(a, b)| *a == b);
            match self.commit_batch(next..next + adjacent.take(BATCH_GRANULES).count()) {
                Ok(count) => done += count,
                Err(_) if next >= needed_end => return Ok(next),
                Err(error) => {
                    // SAFETY: no kernel has been told of this memory.
                    lacking[..done].iter().try_for_each(|&index| unsafe { self.release(index) })?;
                    return Err(error);
                }
            }
        }
        Ok(indices.end)
    }

    /// Commits at least the first of these granules, and says how many.
    fn commit_batch(&mut self, indices: Range<usize>) -> Result<usize> {
        let granules = &mut self.granules[indices];
        let (offset, lengths) = (granules[0].offset, granules.iter().map(|granule| granule.bytes));
        let end = offset + self.range.commit(offset, lengths)?;
        let count = granules.partition_point(|granule| granule.offset < end);
        granules[..count].iter_mut().for_each(|granule| granule.is_committed = true);
        Ok(count)
    }
}

/// A committed granule that holds no metadata.
#[derive(Clone, Debug)]
pub(crate) struct Releasable {
    pub index: usize,
    pub bytes: u64,
    pub slabs: Range<u32>,
}
