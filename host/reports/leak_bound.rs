//! A test that a loop's memory does not grow with its length.

use std::collections::BTreeMap;

use super::reporter::Reporter;
use crate::error::{Error, LeakBoundError, LeakStage, Result};

/// The live chunks and their bytes, by the size of their class. Runs of slabs have the key `None`.
#[derive(PartialEq)]
struct LiveSet(BTreeMap<Option<u64>, [u64; 2]>);

impl Reporter<'_> {
    /// [`Heap::check_leak_bound_with`](crate::Heap::check_leak_bound_with).
    pub fn check_leak_bound_with<State, E: From<Error>>(
        &self,
        steps: u32,
        mut setup: impl FnMut() -> Result<State, E>,
        mut step: impl FnMut(&mut State) -> Result<(), E>,
        mut teardown: impl FnMut(State) -> Result<(), E>,
    ) -> Result<(), E> {
        if steps == 0 {
            return Err(
                Error::InvalidArgument("a leak bound needs at least one step".into()).into()
            );
        }
        let baseline = LiveSet::of(self)?;
        let (steps, mut after_shorter_run) = (u64::from(steps), None);
        for numbers in [1..=steps, steps + 1..=3 * steps] {
            let mut state = setup()?;
            let kept = LiveSet::of(self)?;
            let mut outcome = Ok(());
            for number in numbers {
                outcome =
                    step(&mut state).and_then(|()| Ok(kept.expect(self, LeakStage::Step(number))?));
                if outcome.is_err() {
                    break;
                }
            }
            let first_kept = after_shorter_run.get_or_insert(kept);
            let outcome =
                outcome.and_then(|()| Ok(first_kept.expect(self, LeakStage::BetweenRuns)?));
            outcome.and(teardown(state))?;
            baseline.expect(self, LeakStage::Teardown)?;
        }
        Ok(())
    }
}

impl LiveSet {
    fn of(reporter: &Reporter) -> Result<Self> {
        let statistics = reporter.statistics()?;
        let classes = (statistics.classes.iter()).map(|class| {
            (Some(class.chunk_bytes), [class.live_chunks, class.live_chunks * class.chunk_bytes])
        });
        let runs = [statistics.runs.live_chunks, statistics.runs.slabs * statistics.slab_bytes];
        Ok(Self(classes.chain([(None, runs)]).filter(|(_, [chunks, _])| *chunks != 0).collect()))
    }

    fn expect(&self, reporter: &Reporter, stage: LeakStage) -> Result<()> {
        let found = Self::of(reporter)?;
        if found == *self {
            return Ok(());
        }
        let mut changes = BTreeMap::<_, [i64; 2]>::new();
        for (set, sign) in [(&found, 1), (self, -1)] {
            for (&size, &[chunks, bytes]) in &set.0 {
                let change = changes.entry(size).or_default();
                *change = [change[0] + sign * chunks as i64, change[1] + sign * bytes as i64];
            }
        }
        changes.retain(|_, change| *change != [0, 0]);
        let describe = |(size, [chunks, bytes]): (&Option<u64>, &[i64; 2])| match size {
            Some(size) => format!("{chunks:+} of {size} bytes"),
            None => format!("{chunks:+} large ({bytes:+} bytes)"),
        };
        Err(Error::Leak(LeakBoundError {
            stage,
            chunks: changes.values().map(|change| change[0]).sum(),
            bytes: changes.values().map(|change| change[1]).sum(),
            details: changes.iter().map(describe).collect::<Vec<_>>().join(", "),
        }))
    }
}
