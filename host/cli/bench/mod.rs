//! `warpslab bench`: builds a program for each allocator, runs its cases, and reports.

mod cases;
pub mod hosted;
mod measure;
mod plots;
mod program;
mod results;
mod tables;

use std::{ffi::OsString, fs, io::Write, path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use warpslab::{Device, DeviceFacts};

use self::{
    cases::Case,
    measure::Measurer,
    program::{Allocator, BUILTIN, Compiler, FLOOR, OURS},
    results::{Results, distinct},
};

#[derive(clap::Args)]
pub struct Bench {
    /// What to measure: warpslab, builtin (CUDA's own malloc), floor (a bound on any allocator), or the path of an adapter header
    #[arg(value_name = "ALLOCATOR", value_parser = Allocator::parse, default_values = [OURS, BUILTIN])]
    allocators: Vec<Allocator>,
    /// Pass a flag to nvcc for the adapter headers; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    nvcc_flag: Vec<OsString>,
    /// Also measure inlined Rust kernels, which a checkout's warpslab-bench-inlined prints
    #[arg(long, value_name = "PTX")]
    rust_kernels: Option<PathBuf>,
    /// Run only these suites (standard, service, limits, sweeps, applications, features) or workloads
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
    /// The label that ratios are taken against [default: the first adapter's, or else floor or builtin]
    #[arg(long, value_name = "LABEL")]
    peer: Option<String>,
    /// Where the programs, results.csv, summary.md and the plots go
    #[arg(long, value_name = "FOLDER", default_value = "warpslab-bench")]
    out: PathBuf,
    /// The time limit of one attempt at one workload
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Only build the programs, for a GPU such as sm_90; needs no GPU
    #[arg(long, value_name = "ARCH", value_parser = parse_arch, group = "stage")]
    build_only: Option<String>,
    /// Only run the programs that are in the folder; needs no nvcc
    #[arg(long, group = "stage")]
    run_only: bool,
    /// Only make the tables and plots, from these results
    #[arg(long, value_name = "FILE", num_args = 1.., group = "stage")]
    from_csv: Vec<PathBuf>,
}

impl Bench {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        if !self.from_csv.is_empty() {
            return self.report(&Results::read(&self.from_csv)?, out);
        }
        let cases = Case::select(&self.only)?;
        let labels = distinct(self.allocators.iter().map(Allocator::label));
        ensure!(labels.len() == self.allocators.len(), "two allocators have the same label");
        if let Some(arch) = &self.build_only {
            self.build(arch.clone())?;
            return Ok(writeln!(out, "Built {} in {}.", labels.join(", "), self.out.display())?);
        }
        self.peer_among(&labels)?;

        let card = Device::gpu(0)
            .and_then(|device| device.facts())
            .context("the benchmarks run only on a GPU (--build-only and --from-csv need none)")?;
        writeln!(out, "{card}")?;
        if !self.run_only {
            let (major, minor) = card.compute_capability.context("the card has no architecture")?;
            self.build(format!("sm_{major}{minor}"))?;
        }
        let results = self.measure(&cases, &card)?;
        self.report(&results, out)?;
        match results.rows.iter().find(|row| row.label.starts_with(OURS) && row.fault().is_some()) {
            Some(row) => bail!("{} went wrong in {} {}", row.label, row.workload, row.size),
            None => Ok(()),
        }
    }

    fn build(&self, arch: String) -> anyhow::Result<()> {
        self.allocators.iter().try_for_each(|allocator| allocator.include_path().map(drop))?;
        let read = |path: &PathBuf| {
            fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let rust_ptx = self.rust_kernels.as_ref().map(read).transpose()?;
        let compiler = Compiler::find(arch)?;
        let progress = progress_bar(self.allocators.len())?;
        for allocator in &self.allocators {
            progress.set_message(format!("compiling for {}", allocator.label()));
            compiler.build(allocator, &self.nvcc_flag, &self.out)?;
            if *allocator == Allocator::Ours {
                compiler.build_rust_kernels(rust_ptx.as_deref(), &self.out)?;
            }
            progress.inc(1);
        }
        Ok(())
    }

    fn measure(&self, cases: &[Case], card: &DeviceFacts) -> anyhow::Result<Results> {
        let mut runs = Vec::new();
        for allocator in &self.allocators {
            let program = allocator.program(&self.out);
            ensure!(program.is_file(), "{} is missing: --build-only makes it", program.display());
            let applies = |case: &&Case| match allocator {
                Allocator::Ours => true,
                Allocator::Builtin => case.is_small(),
                Allocator::Floor => case.needs_no_reuse(),
                Allocator::Adapter { .. } => !case.is_ours_only(),
            };
            runs.extend(cases.iter().filter(applies).map(|case| (allocator, case)));
        }
        ensure!(!runs.is_empty(), "none of those workloads is for these allocators");

        let timeout = Duration::from_secs(self.timeout.into());
        let measurer = Measurer { folder: &self.out, card, timeout };
        let progress = progress_bar(runs.len())?;
        let mut results = Results::default();
        for (allocator, case) in runs {
            progress.set_message(format!("{} {case}", allocator.label()));
            results.rows.extend(measurer.measure(allocator, case)?);
            // After each case, so that an interrupted run keeps what it measured.
            results.write(&self.out.join("results.csv"))?;
            progress.inc(1);
        }
        Ok(results)
    }

    fn report(&self, results: &Results, out: &mut impl Write) -> anyhow::Result<()> {
        let peer = self.peer_among(&results.labels())?;
        let summary = tables::summary(results, peer);
        let mut files = plots::draw(results, peer)?;
        files.insert(0, ("summary.md", summary.clone()));
        for (name, text) in &files {
            let path = self.out.join(name);
            (fs::create_dir_all(&self.out).and_then(|()| fs::write(&path, text)))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let names: Vec<_> = files.iter().map(|&(name, _)| name).collect();
        Ok(writeln!(out, "{summary}\nWrote {} in {}.", names.join(", "), self.out.display())?)
    }

    fn peer_among<'a>(&self, labels: &[&'a str]) -> anyhow::Result<Option<&'a str>> {
        let mut peers = labels.iter().copied().filter(|label| !label.starts_with(OURS));
        match &self.peer {
            None => Ok(peers.min_by_key(|&label| (label == BUILTIN, label == FLOOR))),
            Some(peer) => peers.find(|label| label == peer).map(Some).with_context(|| {
                format!("no peer is labelled {peer:?}: the labels are {}", labels.join(", "))
            }),
        }
    }
}

fn parse_arch(text: &str) -> Result<String, &'static str> {
    let number = text.strip_prefix("sm_").filter(|rest| rest.bytes().all(|c| c.is_ascii_digit()));
    match number.and_then(|number| number.parse::<u32>().ok()) {
        Some(75..) => Ok(text.into()),
        _ => Err("expected sm_75 or later, as in sm_90"),
    }
}

fn progress_bar(steps: usize) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} {elapsed} {msg}")?;
    let bar =
        ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_secs(1));
    Ok(bar)
}
