//! Runs the kernels in `kernels/`, and checks them against the CPU.

use warpslab::{Device, DeviceBuffer, Error, Grid, Heap, Module, Result};
use warpslab_example_shared::{collections::Report, reference};

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));

/// A `Vec` as the host sees it: three words whose order is the GPU compiler's business.
type DeviceVec = [u64; 3];

fn main() -> std::result::Result<(), String> {
    run().map_err(|error| error.to_string())
}

fn run() -> Result<()> {
    let device = Device::gpu(0)?;
    let heap = Heap::builder(&device).limit(1 << 30).build()?;
    let module = Module::load(&device, PTX)?;
    heap.bind(&module)?;

    for example in [dynamic_graph, collections] {
        example(&heap, &module)?;
        let statistics = heap.statistics()?;
        println!("{statistics}\n");
        assert_eq!(statistics.live_chunks, 0);
    }
    unhandled_failure(&heap, &module)
}

/// Adjacency lists grow and shrink as batches of edges arrive.
fn dynamic_graph(heap: &Heap, module: &Module) -> Result<()> {
    const VERTICES: u32 = 64 * 1024;
    let (device, grid) = (heap.device(), Grid::new(VERTICES / 1024, 1024));
    let lists = DeviceBuffer::<DeviceVec>::zeroed(device, VERTICES as usize)?;
    let digests = DeviceBuffer::<u64>::zeroed(device, VERTICES as usize)?;

    // SAFETY, for each launch: the arguments are the kernel's, with an element for each thread.
    unsafe { heap.launch(&module.kernel("create_graph")?, grid, &[&lists]) }?;
    for batch in reference::batches(VERTICES) {
        let offsets = DeviceBuffer::from_slice(device, &batch.offsets)?;
        let changes = DeviceBuffer::from_slice(device, &batch.changes)?;
        let kernel = module.kernel("apply_batch")?;
        unsafe { heap.launch(&kernel, grid, &[&lists, &offsets, &changes, &digests]) }?;
        assert!(digests.to_vec()? == batch.digests, "the GPU's graph differs from the CPU's");
        println!("{:8} edges in {:9} bytes", batch.edges, heap.statistics()?.live_bytes);
    }
    unsafe { heap.launch(&module.kernel("drop_graph")?, grid, &[&lists]) }
}

/// `Vec`, `Box`, `String` and `BTreeMap` on the bound heap, and a `Vec` on a second one.
fn collections(heap: &Heap, module: &Module) -> Result<()> {
    let other = Heap::builder(heap.device()).limit(64 << 20).build()?;
    let reports = DeviceBuffer::<Report>::zeroed(heap.device(), 8 * 1024)?;
    let kernel = module.kernel("use_collections")?;
    unsafe { heap.launch(&kernel, Grid::new(8, 1024), &[&other, &reports]) }?;
    for (thread, report) in (0..).zip(&reports.to_vec()?) {
        reference::check_report(thread, report, |at| heap.contains(at), |at| other.contains(at));
    }
    assert_eq!(other.statistics()?.live_chunks, 0);
    println!("the collections are right");
    Ok(())
}

/// A `Vec` that gets no memory ends its kernel, and the CUDA context with it.
fn unhandled_failure(heap: &Heap, module: &Module) -> Result<()> {
    let kept = DeviceBuffer::<DeviceVec>::zeroed(heap.device(), 1)?;
    let (kernel, bytes) = (module.kernel("keep_bytes")?, 2 * heap.limit());
    let result = unsafe { heap.launch(&kernel, Grid::new(1, 1), &[&bytes, &kept]) };
    let error = result.expect_err("the kernel should trap");
    println!("a Vec of twice the heap: {error}");
    assert!(matches!(error, Error::Exhausted { report, .. } if report.first_size == bytes));
    Ok(())
}
