//! Parses a million JSON documents with the kernel in `kernels/`, brings the results home with
//! `gather`, and checks and times them against the CPU.
//!
//! It runs on 65,536 documents too. With the feature `cuda-malloc` it also times CUDA's `malloc`,
//! unless that would take over 8 s.

#[cfg(feature = "cuda-malloc")]
mod cuda_malloc;
mod orders;

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use orders::Rows;
use warpslab::{Device, DeviceBuffer, Grid, Heap, List, Module, Stream};

const COUNTS: [usize; 2] = [1 << 16, 1_000_000];
const HEAP_BYTES: u64 = 2 << 30;
const BLOCK_THREADS: u32 = 256;

/// What the build script made of the kernel.
struct Code {
    ptx: &'static str,
    machine_code: &'static [&'static [u8]],
}

const CODE: Code = include!(concat!(env!("OUT_DIR"), "/warpslab.rs"));

fn main() -> Result<()> {
    let device = Device::gpu(0)?;
    let heap = Heap::builder(&device).limit(HEAP_BYTES).fixed().build()?;
    let module = load(&device, CODE)?;
    heap.bind(&module)?;
    warm_up(&heap, &module)?;

    println!(
        "{}\ndocuments  {:16} {:>10} {:>12}",
        device.facts()?.name,
        "on",
        "parsing",
        "with copies"
    );
    let threads = thread::available_parallelism()?.get();
    let mut cases = Vec::new();
    for count in COUNTS {
        let orders = orders::generate(count);
        let start = Instant::now();
        let expected = orders::parse(&orders, threads);
        println!("{count:9}  {:16} {:10.1?}", format!("{threads} CPU threads"), start.elapsed());
        measure("warpslab", &heap, &module, &orders, &expected)?;
        cases.push((orders, expected));
    }
    #[cfg(feature = "cuda-malloc")]
    cuda_malloc::run(&heap, &cases)?;
    Ok(())
}

fn load(device: &Device, code: Code) -> Result<Module> {
    // SAFETY: the build script assembled this PTX.
    Ok(unsafe { Module::load_assembled(device, code.ptx, code.machine_code) }?)
}

/// A first run also raises the stack limit and loads the kernels.
fn warm_up(heap: &Heap, module: &Module) -> Result<()> {
    parse(heap, module, &orders::generate(1024)).map(drop)
}

/// Prints a line of the table, and gives the kernel's time.
fn measure(
    name: &str,
    heap: &Heap,
    module: &Module,
    orders: &Rows,
    expected: &Rows,
) -> Result<Duration> {
    let start = Instant::now();
    let (names, parsing) = parse(heap, module, orders)?;
    println!("{:9}  {name:16} {parsing:10.1?} {:12.1?}", orders.count(), start.elapsed());
    ensure!(names == *expected, "the results on {name} differ from the CPU's");
    ensure!(heap.statistics()?.live_chunks == 0, "the kernel leaked");
    Ok(parsing)
}

/// From the host's documents to the host's results. It also gives the kernel's time.
fn parse(heap: &Heap, module: &Module, orders: &Rows) -> Result<(Rows, Duration)> {
    let (device, count) = (heap.device(), orders.count());
    let text = DeviceBuffer::from_slice(device, &orders.bytes)?;
    let offsets = DeviceBuffer::from_slice(device, &orders.offsets)?;
    let rows = DeviceBuffer::<List<u8>>::zeroed(device, count)?;
    let grid = Grid::new((count as u32).div_ceil(BLOCK_THREADS), BLOCK_THREADS);
    let (kernel, stream) = (module.kernel("parse")?, Stream::new(device)?);

    let start = Instant::now();
    // SAFETY: these are the kernel's arguments, for `count` documents.
    unsafe { heap.launch(&kernel, grid, &[heap, &text, &offsets, &rows, &count]) }?;
    let parsing = start.elapsed();
    // SAFETY: the kernel wrote a list of its own in every row, and the copies below wait for this.
    let names = unsafe { heap.gather(&stream, &rows) }?;
    Ok((Rows { offsets: names.offsets_to_vec()?, bytes: names.values_to_vec()? }, parsing))
}

#[test]
fn the_kernel_takes_five_words_and_imports_nothing() {
    assert_eq!(CODE.ptx.matches(" parse_param_").count(), 5);
    assert!(!CODE.ptx.contains(".extern .func"));
}
