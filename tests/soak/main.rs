//! `warpslab stress` on GPU 0, with the kernel and the allocator taken from a file.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::Parser;
use warpslab::{
    Device,
    internals::{
        Runner,
        soak::{Phase, Soak},
    },
};

#[derive(Parser)]
struct Arguments {
    /// A fatbin of churn.cu, linked with the allocator [default: the Rust kernel]
    image: Option<PathBuf>,
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    #[arg(long, default_value_t = 0)]
    pairs: u64,
    #[arg(long, default_value_t = 1 << 18)]
    threads: u32,
}

fn main() -> anyhow::Result<()> {
    let Arguments { image, seconds, pairs, threads } = Arguments::parse();
    let device = Device::gpu(0)?;
    let runner = match image {
        // SAFETY: the GPU suite passes only its own builds of churn.cu.
        Some(path) => unsafe { Runner::from_image(&device, &std::fs::read(path)?) }?,
        None => Runner::new(&device)?,
    };
    let phases = Phase::standard(threads);
    let soak = Soak { seed: 1, duration: Duration::try_from_secs_f64(seconds)?, pairs };
    let print = |report: &_| {
        println!("{report}");
        Ok(())
    };
    // A line now and then tells a slow run from one that hangs.
    let mut last_line = Instant::now();
    let show_progress = |phase: &Phase, pairs| {
        if last_line.elapsed() > Duration::from_secs(2) {
            println!("  {}: {pairs} pairs so far", phase.name);
            last_line = Instant::now();
        }
    };
    let pairs = soak.run(&runner, &phases, show_progress, print)?;
    println!("{pairs} malloc/free pairs with no fault");
    Ok(())
}
