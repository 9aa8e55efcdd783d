//! The route of a program that uses `cust`: it loads a module that was compiled whole, binds a heap,
//! and launches and copies by itself.

use anyhow::{Context as _, Result};
use cust::prelude::*;
use warpslab::Heap;

use crate::{ALL_OUTPUT_BYTES, BLOCKS, THREADS, find, judge, new_heap};

/// Before a job's name, it chooses this route. By itself, it chooses all of the route's jobs.
pub const PREFIX: &str = "whole/";

/// Each job, with its machine code.
const JOBS: &[(&str, &[&[u8]])] = include!(concat!(env!("OUT_DIR"), "/whole.rs"));

pub fn names() -> Vec<String> {
    JOBS.iter().map(|(name, _)| format!("{PREFIX}{name}")).collect()
}

pub fn run(name: &str) -> Result<()> {
    let (group, job) = find(name)?;
    let (_, machine_code) =
        JOBS.iter().find(|job| job.0 == name).context("it is not built whole")?;
    let device = warpslab::Device::gpu(0)?;
    let _context = Context::new(Device::get_device(0)?)?;
    let assembled = machine_code.iter().find_map(|code| Module::from_cubin(code, &[]).ok());
    let module = assembled.map_or_else(|| Module::from_ptx(group.ptx, &[]), Ok)?;

    let heap = new_heap(&device)?;
    match name {
        // It allocates nothing, and its panic's record has to outlive the bound heap.
        "all_threads_panic" => new_heap(&device)?.bind_cust(&module)?,
        _ => heap.bind_cust(&module)?,
    }
    judge(&heap, job, launch(&heap, &module, name))?;
    println!("ok  {PREFIX}{name}");
    Ok(())
}

fn launch(heap: &Heap, module: &Module, name: &str) -> Result<Vec<u8>> {
    let outputs = DeviceBuffer::from_slice(&vec![0u8; ALL_OUTPUT_BYTES])?;
    let (kernel, stream) = (module.get_function(name)?, Stream::new(StreamFlags::DEFAULT, None)?);
    // SAFETY: the kernel takes an output for each thread.
    unsafe { launch!(kernel<<<BLOCKS, THREADS, 0, stream>>>(outputs.as_device_ptr())) }?;
    heap.synchronize()?;
    Ok(outputs.as_host_vec()?)
}
