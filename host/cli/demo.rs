//! `warpslab demo`
//!
//! Each thread records Euler steps on a tape, which it doubles by `malloc`, copy and `free`. A
//! second kernel reads the tape backwards and frees it. Every gradient is compared with central
//! differences on the CPU. Times are wall-clock, for both kernels.

use std::{io::Write, time::Duration};

use anyhow::bail;
use warpslab::{
    Heap, MemoryPlan,
    internals::{
        Bytes, Runner,
        tape::{TAPE_BYTES, Tape},
    },
};
use warpslab_device::kernels::tape::STEPS;

use crate::{device_choice::DeviceChoice, diagnostics::Diagnostics};

#[derive(clap::Args)]
pub struct Demo {
    #[command(flatten)]
    device: DeviceChoice,
    /// Threads, each with a tape of its own
    #[arg(long, default_value_t = 32768, value_parser = clap::value_parser!(u32).range(1..))]
    threads: u32,
    /// The heap's limit, such as 64MiB [default: the device's memory]
    #[arg(long, value_name = "SIZE")]
    heap_bytes: Option<Bytes>,
    #[command(flatten)]
    diagnostics: Diagnostics,
}

impl Demo {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let device = self.device.open(out)?;
        let threads = u64::from(self.threads);
        let plan = MemoryPlan::new()
            .region("tapes", threads * TAPE_BYTES)
            .region("inputs and outputs", threads * 3 * size_of::<f64>() as u64);
        writeln!(out, "\n{}\n", plan.check(&device)?)?;

        let runner = Runner::new(&device)?;
        let tape = Tape::new(&runner, self.threads)?;
        let mut builder = self.diagnostics.apply(Heap::builder(&device));
        if let Some(Bytes(limit)) = self.heap_bytes {
            builder = builder.limit(limit);
        }
        let heap = builder.build()?;
        writeln!(
            out,
            "{threads} threads each record {STEPS} steps on a tape that doubles from 8 B to {}.",
            Bytes(TAPE_BYTES)
        )?;

        let ours = time_checked(out, "warpslab", &tape, || {
            let time = tape.run_on(&heap)?;
            heap.exhaustion().map_or(Ok(time), |report| bail!("{report}"))
        })?;
        let rival = match device.is_gpu() {
            true => "CUDA malloc",
            false => "libc malloc",
        };
        tape.size_system_heap()?;
        let theirs = time_checked(out, rival, &tape, || Ok(tape.run_on_system_heap()?))?;
        let ratio = theirs.as_secs_f64() / ours.as_secs_f64();
        writeln!(out, "All gradients match the CPU reference.")?;
        writeln!(out, "Warm, warpslab runs at {ratio:.1}x the speed of {rival}.")?;
        writeln!(out, "\n{}", heap.statistics()?)?;
        if self.diagnostics.wants_map() {
            tape.while_recorded(&heap, || self.diagnostics.write_map(&heap, "warpslab demo"))??;
        }
        self.diagnostics.check(&heap, out)
    }
}

/// Runs twice, since the first run also loads the kernels and grows the heap. Gives the second time.
fn time_checked(
    out: &mut impl Write,
    name: &str,
    tape: &Tape,
    run: impl Fn() -> anyhow::Result<Duration>,
) -> anyhow::Result<Duration> {
    let checked = || {
        let time = run()?;
        match tape.wrong_gradients()? {
            0 => Ok(time),
            wrong => bail!("{wrong} gradients are wrong with {name}"),
        }
    };
    let (first, warm) = (checked()?, checked()?);
    let [first_ms, warm_ms] = [first, warm].map(|time| time.as_secs_f64() * 1e3);
    writeln!(out, "  {name:12} first run {first_ms:9.2} ms   warm {warm_ms:9.2} ms")?;
    Ok(warm)
}
