//! Runs the jobs of `jobs/` on the GPU and the CPU, and compares every byte.
//!
//! Each job has a process of its own: it then gets only the stack that was worked out for it, and
//! its fault ends no other. Arguments choose jobs by name.
//!
//! `WARPSLAB_ARCHS=90 cargo run --release -p warpslab-differential --features full` runs all 35 on
//! 1024 threads, and seven more that check the errors of panics, a stack overflow and a missing
//! heap. With the feature `whole` and the argument `whole/`, seven are compiled whole and launched
//! by `cust`.

#[cfg(feature = "whole")]
mod whole;

use std::{env, process::Command, thread, time::Instant};

use anyhow::{Context, Result, ensure};
use warpslab::{Device, DeviceBuffer, Grid, Heap, KernelArgument, Module};
use warpslab_jobs::{Job, OUTPUT_BYTES, Random};

const BLOCKS: u32 = 4;
const THREADS: u32 = 256;
const LENGTH_BYTES: usize = size_of::<u32>();
const ALL_OUTPUT_BYTES: usize = (BLOCKS * THREADS) as usize * (LENGTH_BYTES + OUTPUT_BYTES);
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
        #[cfg(feature = "whole")]
        [name] if name == whole::PREFIX => run_apart(&whole::names()),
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
    #[cfg(feature = "whole")]
    if let Some(name) = name.strip_prefix(whole::PREFIX) {
        return whole::run(name);
    }
    let (group, job) = find(name)?;
    let device = Device::gpu(0)?;
    let heap = new_heap(&device)?;
    let start = Instant::now();
    // SAFETY: the build script assembled this PTX.
    let module = unsafe { Module::load_assembled(&device, group.ptx, group.machine_code) }?;
    let loading = start.elapsed();
    match name {
        "heap_never_bound" => {}
        "heap_dropped" => new_heap(&device)?.bind(&module)?,
        _ => heap.bind(&module)?,
    }
    if name == "deep_recursion" {
        device.reserve_stack(48 << 10)?;
    }
    judge(&heap, job, launch(&heap, &module, name))?;
    println!("ok  {}/{name}: loaded in {loading:.0?}", group.name);
    Ok(())
}

fn find(name: &str) -> Result<(&'static Group, Job)> {
    jobs().find(|(_, job)| job.0 == name).context("there is no such job")
}

fn new_heap(device: &Device) -> Result<Heap> {
    Ok(Heap::builder(device).limit(2 << 30).build()?)
}

fn launch(heap: &Heap, module: &Module, name: &str) -> Result<Vec<u8>> {
    let outputs = DeviceBuffer::<u8>::zeroed(heap.device(), ALL_OUTPUT_BYTES)?;
    let (kernel, grid) = (module.kernel(name)?, Grid::new(BLOCKS, THREADS));
    for wrong in [&[&0u32 as &dyn KernelArgument][..], &[], &[&outputs, &outputs]] {
        // SAFETY: arguments of the wrong size or number are refused.
        let refusal = unsafe { heap.launch(&kernel, grid, wrong) }.err().context("no refusal")?;
        ensure!(refusal.to_string().contains(&format!("`{name}` takes arguments of [8] bytes")));
    }
    // SAFETY: the kernel takes an output for each thread.
    unsafe { heap.launch(&kernel, grid, &[&outputs]) }?;
    Ok(outputs.to_vec()?)
}

/// What the error of a job that must fail says.
fn expected_error(name: &str) -> Option<&'static [&'static str]> {
    const THREAD_300: &str = "thread (44, 0, 0) of block (1, 0, 0) panicked at ";

    Some(match name {
        "one_thread_panics" => &[THREAD_300, "src/faults.rs:", ": a row is bad"],
        "all_threads_panic" => &["src/faults.rs:", "feature `panic-messages`"],
        "endless_recursion" => &["Device::reserve_stack"],
        "heap_never_bound" | "heap_dropped" => &["The module has no heap"],
        "formatted_panic" => &[THREAD_300, "src/messages.rs:", ": row 300 is bad"],
        "index_out_of_bounds" => &["index out of bounds: the len is 3 but the index is"],
        _ => return None,
    })
}

fn judge(heap: &Heap, job: Job, outputs: Result<Vec<u8>>) -> Result<()> {
    let Some(parts) = expected_error(job.0) else { return compare(heap, job, &outputs?) };
    let error = outputs.err().context("the kernel ended well")?.to_string();
    ensure!(parts.iter().all(|part| error.contains(part)), "{parts:?} is not in: {error}");
    println!("{error}");
    Ok(())
}

fn compare(heap: &Heap, (_, job): Job, outputs: &[u8]) -> Result<()> {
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
        if expected_error(name).is_none() && name != "deep_recursion" {
            let seeds = 0..u64::from(BLOCKS * THREADS);
            let outputs: Vec<_> = seeds.map(|seed| job(&mut Random::new(seed))).collect();
            assert!(outputs.iter().all(|output| output.len() <= OUTPUT_BYTES), "{name}");
            assert!(outputs.iter().any(|output| *output != outputs[0]), "{name}");
        }
    }
}

#[test]
fn a_panic_is_no_use_of_the_heap() {
    let needs = warpslab_build::needs::needs(find("heap_dropped").unwrap().0.ptx);
    assert!(needs["heap_dropped"].uses_bound_heap);
    assert!(!needs["all_threads_panic"].uses_bound_heap);
}

#[test]
fn only_recursion_and_formatting_need_a_larger_stack() {
    for group in GROUPS.iter().filter(|group| ["faults", "numbers"].contains(&group.name)) {
        assert!(!group.ptx.contains(".callprototype"), "{} calls through a pointer", group.name);
        assert_eq!(group.ptx.contains("warpslab_stack_bytes"), group.name == "faults");
    }
}
