//! Runs the jobs of `jobs/` on the GPU and the CPU, and compares every byte.
//!
//! Each job has a process of its own: it then gets only the stack that was worked out for it, and
//! its fault ends no other. Arguments choose jobs by name.

use std::{env, process::Command, thread, time::Instant};

use anyhow::{Context, Result, ensure};
use warpslab::{Device, DeviceBuffer, Grid, Heap, Module};
use warpslab_jobs::{Job, OUTPUT_BYTES, Random};

const BLOCKS: u32 = 4;
const THREADS: u32 = 256;
const LENGTH_BYTES: usize = size_of::<u32>();
/// How many processes share the GPU.
const PROCESSES: usize = 4;

struct Group {
    name: &'static str,
    jobs: &'static [Job],
    ptx: &'static str,
    machine_code: &'static [&'static [u8]],
}

const GROUPS: &[Group] = include!(concat!(env!("OUT_DIR"), "/groups.rs"));

fn jobs() -> impl Iterator<Item = (&'static Group, Job)> {
    GROUPS.iter().flat_map(|group| group.jobs.iter().map(move |&job| (group, job)))
}

fn main() -> Result<()> {
    let names: Vec<_> = env::args().skip(1).collect();
    match &names[..] {
        [] => run_apart(&jobs().map(|(_, (name, _))| name.into()).collect::<Vec<_>>()),
        [name] => run(name).with_context(|| format!("{name} failed")),
        _ => run_apart(&names),
    }
}

fn run_apart(names: &[String]) -> Result<()> {
    let program = env::current_exe()?;
    let fails =
        |name: &&String| !Command::new(&program).arg(name).status().is_ok_and(|s| s.success());
    let failed: Vec<_> = thread::scope(|scope| {
        let share = |first| names.iter().skip(first).step_by(PROCESSES).filter(fails);
        let workers: [_; PROCESSES] =
            std::array::from_fn(|first| scope.spawn(move || share(first).collect::<Vec<_>>()));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    ensure!(failed.is_empty(), "{} of {} jobs failed: {failed:?}", failed.len(), names.len());
    println!("all {} jobs passed", names.len());
    Ok(())
}

fn run(name: &str) -> Result<()> {
    let (group, job) = jobs().find(|(_, job)| job.0 == name).context("there is no such job")?;
    let device = Device::gpu(0)?;
    let heap = Heap::builder(&device).limit(2 << 30).build()?;
    let start = Instant::now();
    // SAFETY: the build script assembled this PTX.
    let module = unsafe { Module::load_assembled(&device, group.ptx, group.machine_code) }?;
    let loading = start.elapsed();
    heap.bind(&module)?;

    let fails_with = |parts: &[&str]| {
        let error =
            launch(&heap, &module, name).err().context("the kernel ended well")?.to_string();
        ensure!(parts.iter().all(|part| error.contains(part)), "{parts:?} is not in: {error}");
        println!("{error}");
        Ok(())
    };
    match name {
        "one_thread_panics" => fails_with(&[
            "thread (44, 0, 0) of block (1, 0, 0) panicked at ",
            "src/faults.rs:",
            ": row 300 is bad",
        ]),
        "all_threads_panic" => fails_with(&["index out of bounds: the len is 3 but the index is"]),
        "endless_recursion" => fails_with(&["Device::reserve_stack"]),
        "deep_recursion" => {
            device.reserve_stack(48 << 10)?;
            compare(&heap, &module, job)
        }
        _ => compare(&heap, &module, job),
    }?;
    println!("ok  {}/{name}: loaded in {loading:.0?}", group.name);
    Ok(())
}

fn launch(heap: &Heap, module: &Module, name: &str) -> Result<Vec<u8>> {
    let bytes = (BLOCKS * THREADS) as usize * (LENGTH_BYTES + OUTPUT_BYTES);
    let outputs = DeviceBuffer::<u8>::zeroed(heap.device(), bytes)?;
    let (kernel, grid) = (module.kernel(name)?, Grid::new(BLOCKS, THREADS));
    // SAFETY: an argument of the wrong size is refused.
    let refusal = unsafe { heap.launch(&kernel, grid, &[&0u32]) }.err().context("no refusal")?;
    ensure!(refusal.to_string().contains(&format!("`{name}` takes arguments of [8] bytes")));
    // SAFETY: the kernel takes an output for each thread.
    unsafe { heap.launch(&kernel, grid, &[&outputs.address()]) }?;
    Ok(outputs.to_vec()?)
}

fn compare(heap: &Heap, module: &Module, (name, job): Job) -> Result<()> {
    let outputs = launch(heap, module, name)?;
    for (thread, output) in (0..).zip(outputs.chunks(LENGTH_BYTES + OUTPUT_BYTES)) {
        let (length, bytes) = output.split_first_chunk().context("no length")?;
        let gpu = bytes.get(..u32::from_le_bytes(*length) as usize).context("too long")?;
        let cpu = job(&mut Random::new(thread));
        ensure!(gpu == cpu, "thread {thread} differs:\nGPU {gpu:02x?}\nCPU {cpu:02x?}");
    }
    ensure!(heap.statistics()?.live_chunks == 0, "the job leaked");
    Ok(heap.validate()?)
}

#[test]
fn every_job_has_a_kernel_and_outputs_that_fit_and_vary() {
    for (group, (name, job)) in jobs() {
        assert!(group.ptx.contains(&format!(".entry {name}(")), "{name}");
        assert!(!group.ptx.contains(".extern .func"), "{} imports a function", group.name);
        if group.name != "faults" {
            let seeds = 0..u64::from(BLOCKS * THREADS);
            let outputs: Vec<_> = seeds.map(|seed| job(&mut Random::new(seed))).collect();
            assert!(outputs.iter().all(|output| output.len() <= OUTPUT_BYTES), "{name}");
            assert!(outputs.iter().any(|output| *output != outputs[0]), "{name}");
        }
    }
}
