//! The `warpslab` command.

mod bench;
mod demo;
mod device_choice;
mod diagnostics;
mod info;
mod stress;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{Parser, Subcommand};

/// A lock-free slab allocator for use inside NVIDIA GPU kernels.
#[derive(Parser)]
#[command(name = "warpslab", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure allocators on a GPU, and write CSV, tables and plots
    Bench(bench::Bench),
    /// One process of `bench`. Any release may change it.
    #[command(hide = true)]
    BenchCase(bench::hosted::Hosted),
    /// Differentiate with a growing tape, check the result, and time it beside CUDA's own malloc
    Demo(demo::Demo),
    /// Describe the GPUs and the main settings
    Info(info::Info),
    /// Print the allocator as PTX, to link into your own kernels
    Ptx,
    /// Trade stamped chunks between threads, and fail if one is damaged or lost
    Stress(stress::Stress),
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let result = match Arguments::parse().command {
        Command::Bench(bench) => bench.run(out),
        Command::BenchCase(case) => case.run(out),
        Command::Demo(demo) => demo.run(out),
        Command::Info(info) => info.run(out),
        Command::Ptx => out.write_all(warpslab::PTX.as_bytes()).map_err(Into::into),
        Command::Stress(stress) => stress.run(out),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // As in `warpslab ptx | head`. The status is the shell's for SIGPIPE: the work was not done.
        Err(error) if is_broken_pipe(&error) => ExitCode::from(141),
        Err(error) => {
            eprintln!("warpslab: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    (error.downcast_ref::<io::Error>())
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
