//! Stamped chunks of mixed sizes, traded between threads.

use warpslab_device::kernels::{
    churn::{self, SMALLEST_SIZE, tally},
    scramble,
};

use super::{Runner, array};
use crate::{
    driver::Stream,
    error::{Error, Result},
    memory::DeviceBuffer,
    owner::Heap,
};

/// What a [`Churn`] has seen so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tallies {
    pub chunks: u64,
    pub nulls: u64,
    /// Chunks that were misaligned or had lost their stamp.
    pub faults: u64,
}

impl std::ops::Add for Tallies {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            chunks: self.chunks + other.chunks,
            nulls: self.nulls + other.nulls,
            faults: self.faults + other.faults,
        }
    }
}

/// Slots of live chunks on one heap, kept from launch to launch.
pub struct Churn<'a> {
    runner: &'a Runner,
    heap: &'a Heap,
    slots: DeviceBuffer<u64>,
    tallies: DeviceBuffer<u64>,
    largest_size: u64,
}

impl<'a> Churn<'a> {
    pub fn new(runner: &'a Runner, heap: &'a Heap, slots: u32, largest_size: u64) -> Result<Self> {
        heap.device().expect_same(runner.device(), "the heap and the churn")?;
        if largest_size < SMALLEST_SIZE {
            let message = format!("a stamped chunk takes at least {SMALLEST_SIZE} bytes");
            return Err(Error::InvalidArgument(message));
        }
        Ok(Self {
            runner,
            heap,
            slots: DeviceBuffer::zeroed(heap.device(), slots.max(1) as usize)?,
            tallies: DeviceBuffer::zeroed(heap.device(), tally::COUNT)?,
            largest_size,
        })
    }

    /// One launch, in which each thread allocates and trades up to `rounds` chunks.
    pub fn run(&self, threads: u64, rounds: u64, seed: u64) -> Result<Tallies> {
        self.run_on(&[Stream::default_on(self.heap.device())], threads, rounds, seed)
    }

    /// One such launch on each stream, all at the same time.
    pub fn run_on(
        &self,
        streams: &[Stream],
        threads: u64,
        rounds: u64,
        seed: u64,
    ) -> Result<Tallies> {
        let launch = |(index, stream): (u64, &Stream)| {
            let workload = churn::Churn {
                heap: self.heap.raw_ref(),
                slots: array(&self.slots),
                tallies: array(&self.tallies),
                rounds,
                largest_size: self.largest_size,
                seed: scramble(seed) ^ index,
            };
            // SAFETY: the heap and arrays are borrowed, and only this workload fills the slots.
            unsafe { self.runner.run_async(stream, threads, workload) }
        };
        // The buffers were zeroed on the default stream, which other streams do not wait for.
        self.heap.device().synchronize()?;
        let launched = (0..).zip(streams).try_for_each(launch);
        // Even after a failed launch, the earlier ones must end while the buffers are borrowed.
        self.heap.synchronize().and(launched)?;
        let tallies = self.tallies.to_vec()?;
        Ok(Tallies {
            chunks: tallies[tally::CHUNKS as usize],
            nulls: tallies[tally::NULLS as usize],
            faults: tallies[tally::FAULTS as usize],
        })
    }

    /// Checks and frees the chunks that are still in the slots.
    pub fn finish(self) -> Result<Tallies> {
        self.run(self.slots.bytes() / size_of::<u64>() as u64, 0, 0)
    }
}
