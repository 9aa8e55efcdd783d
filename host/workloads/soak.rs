//! A long churn on heaps of several kinds, with every count checked afterwards.
//!
//! Threads write a pattern in each chunk and swap them through a shared array, so that most are
//! checked and freed on another multiprocessor. Some warps ask for one size, some have idle lanes,
//! and some also call `calloc`, `aligned_alloc` and `realloc`. `Phase::standard` has the five
//! heaps. `warpslab stress` replaces them with one growing heap, on which nulls are only counted,
//! if it is given `--heap-bytes`, `WARPSLAB_HEAP_BYTES` or `--largest`.

use std::{
    fmt,
    time::{Duration, Instant},
};

use super::{
    Runner,
    churn::{Churn, Tallies},
};
use crate::{driver::Stream, error::Result, owner::Heap, units::Bytes};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
/// Kernels that use the heap at the same time.
const STREAMS: u32 = 4;

/// A heap, and the load on it.
#[derive(Clone, Copy, Debug)]
pub struct Phase {
    pub name: &'static str,
    pub heap: HeapKind,
    /// Over all streams. Up to twice as many chunks are live.
    pub threads: u32,
    /// Of each thread in each launch.
    pub rounds: u64,
    pub largest_size: u64,
    /// The heap is so large for the load that a null is a failure.
    pub has_room: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum HeapKind {
    Fixed(u64),
    /// Grows to this limit, or to the default one. It is trimmed between launches.
    Growing(Option<u64>),
}

impl Phase {
    /// The phases for `threads` threads. The last is the fastest, and so the one to prolong.
    pub fn standard(threads: u32) -> [Self; 5] {
        let phase = |name, heap, threads, rounds, largest_size, has_room| Self {
            name,
            heap,
            threads,
            rounds,
            largest_size,
            has_room,
        };
        let roomy = 64 * MIB + 4 * KIB * u64::from(threads);
        // Each null takes many searches while others free, so the heaps that overflow get fewer.
        let crowd = threads.min(1 << 14);
        let nearly_full = 64 * KIB + 128 * u64::from(crowd);
        [
            phase("tiny", HeapKind::Fixed(64 * KIB), threads.min(512), 16, 6 * KIB, false),
            phase("runs", HeapKind::Fixed(4 * MIB), threads.min(1024), 8, 64 * KIB, false),
            phase("nearly full", HeapKind::Fixed(nearly_full), crowd, 16, KIB, false),
            phase("growing", HeapKind::Growing(Some(2 * roomy)), threads, 16, 4 * KIB, true),
            phase("roomy", HeapKind::Fixed(roomy), threads, 128, 128, true),
        ]
    }

    /// Launches until there is a fault, or `done` says so when shown the time and tallies so far.
    pub fn run(
        &self,
        runner: &Runner,
        seed: u64,
        mut done: impl FnMut(Duration, Tallies) -> bool,
    ) -> Result<Report> {
        let device = runner.device();
        let builder = Heap::builder(device);
        let mut heap = match self.heap {
            HeapKind::Fixed(limit) => builder.limit(limit).fixed(),
            HeapKind::Growing(Some(limit)) => builder.limit(limit),
            HeapKind::Growing(None) => builder,
        }
        .build()?;
        let streams = (0..STREAMS.min(self.threads)).map(|_| Stream::new(device));
        let streams = streams.collect::<Result<Vec<_>>>()?;
        let threads = self.threads.div_ceil(STREAMS).into();

        let start = Instant::now();
        let mut seeds = (0..).map(|launch: u64| seed.rotate_left(32) ^ launch);
        let (mut total, mut stop) = (Tallies::default(), false);
        while !stop {
            let churn = Churn::new(runner, &heap, self.threads, self.largest_size)?;
            for seed in seeds.by_ref().take(self.launches_per_emptying()) {
                let tallies = total + churn.run_on(&streams, threads, self.rounds, seed)?;
                stop = tallies.faults > 0 || done(start.elapsed(), tallies);
                if stop {
                    break;
                }
            }
            // Once with chunks live, and below with none.
            let valid = heap.validate();
            total = total + churn.finish()?;
            if valid.is_err() || total.faults > 0 {
                return Ok(self.report(&heap, total, start, valid.err().map(|e| e.to_string())));
            }
            if let HeapKind::Growing(_) = self.heap {
                heap.trim()?;
            }
        }
        let problem = self.audit(&heap, total)?;
        Ok(self.report(&heap, total, start, problem))
    }

    fn launches_per_emptying(&self) -> usize {
        match self.heap {
            HeapKind::Growing(_) => 4,
            HeapKind::Fixed(_) => 256,
        }
    }

    /// What is wrong with the emptied heap, given what its callers counted.
    fn audit(&self, heap: &Heap, tallies: Tallies) -> Result<Option<String>> {
        if let Err(corruption) = heap.validate() {
            return Ok(Some(corruption.to_string()));
        }
        let statistics = heap.statistics()?;
        let counts = [
            ("live chunks", statistics.live_chunks, 0),
            ("allocations", statistics.allocations, tallies.chunks),
            ("failures", statistics.failures, if self.has_room { 0 } else { tallies.nulls }),
            ("nulls", tallies.nulls, statistics.failures),
            ("foreign frees", statistics.foreign_frees, 0),
        ];
        let wrong = counts.into_iter().find(|(_, found, expected)| found != expected);
        Ok(wrong.map(|(what, found, expected)| format!("{found} {what}, and not {expected}")))
    }

    fn report(
        &self,
        heap: &Heap,
        tallies: Tallies,
        start: Instant,
        problem: Option<String>,
    ) -> Report {
        let damage = format!("{} chunks were damaged or misaligned", tallies.faults);
        Report {
            phase: *self,
            limit: heap.limit(),
            tallies,
            elapsed: start.elapsed(),
            problem: (tallies.faults > 0).then_some(damage).or(problem),
        }
    }
}

/// How a phase went. It prints as one line.
#[derive(Clone, Debug)]
pub struct Report {
    phase: Phase,
    limit: u64,
    elapsed: Duration,
    pub tallies: Tallies,
    pub problem: Option<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Phase { name, threads, largest_size, .. } = self.phase;
        write!(
            f,
            "{name}: {threads} threads, chunks up to {} in {}: {} pairs and {} nulls in {:.1} s",
            Bytes(largest_size),
            Bytes(self.limit),
            self.tallies.chunks,
            self.tallies.nulls,
            self.elapsed.as_secs_f64(),
        )
    }
}

/// Runs phases one after another, and stops at the first that has a problem.
#[derive(Clone, Copy, Debug)]
pub struct Soak {
    pub seed: u64,
    /// Shared equally by the phases, each of which launches at least once.
    pub duration: Duration,
    /// The last phase goes on until there have been this many malloc/free pairs in all.
    pub pairs: u64,
}

impl Soak {
    /// `on_launch` sees the pairs so far, and `on_phase` each report. Returns the pairs made.
    pub fn run(
        &self,
        runner: &Runner,
        phases: &[Phase],
        mut on_launch: impl FnMut(&Phase, u64),
        mut on_phase: impl FnMut(&Report) -> std::io::Result<()>,
    ) -> anyhow::Result<u64> {
        let share = self.duration / phases.len().max(1) as u32;
        let mut pairs = 0;
        for (index, phase) in phases.iter().enumerate() {
            let wanted = if index + 1 == phases.len() { self.pairs } else { 0 };
            let report = phase.run(runner, self.seed, |elapsed, tallies| {
                on_launch(phase, pairs + tallies.chunks);
                // A heap that has met no request will never reach any number of pairs.
                elapsed >= share && (pairs + tallies.chunks >= wanted || tallies.chunks == 0)
            })?;
            on_phase(&report)?;
            if let Some(problem) = report.problem {
                anyhow::bail!("the stress test failed: {problem}");
            }
            pairs += report.tallies.chunks;
        }
        anyhow::ensure!(pairs >= self.pairs, "no request fits the heap");
        Ok(pairs)
    }
}
