//! Loads and launches the kernels in `kernels/` with `cust`, and checks them against the CPU.

use cust::prelude::*;
use warpslab::{Error, Heap};
use warpslab_example_shared::{collections::Report, reference};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));

/// A `Vec` is three words, whose order is the GPU compiler's business.
const VEC_WORDS: usize = 3;

fn main() -> Result<()> {
    let _context = cust::quick_init()?;
    let module = Module::from_ptx(PTX, &[])?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;

    let device = warpslab::Device::gpu(0)?;
    let heap = Heap::builder(&device).limit(1 << 30).build()?;
    // SAFETY: cust uses the primary context, and the module outlives this line.
    heap.bind(&unsafe { warpslab::Module::from_raw(&device, module.as_inner().cast()) })?;

    for example in [dynamic_graph, collections] {
        example(&heap, &module, &stream)?;
        let statistics = heap.statistics()?;
        println!("{statistics}\n");
        assert_eq!(statistics.live_chunks, 0);
    }

    // A `Vec` that gets no memory ends its kernel, and the CUDA context with it.
    let (kept, bytes) = (DeviceBuffer::<u64>::zeroed(VEC_WORDS)?, 2 * heap.limit());
    // SAFETY, for each launch: the arguments are the kernel's, with an element for each thread.
    unsafe { launch!(module.keep_bytes<<<1, 1, 0, stream>>>(bytes, kept.as_device_ptr())) }?;
    let error = heap.synchronize().expect_err("the kernel should trap");
    println!("a Vec of twice the heap: {error}");
    assert!(matches!(error, Error::Exhausted { report, .. } if report.first_size == bytes));
    Ok(())
}

/// Adjacency lists grow and shrink as batches of edges arrive.
fn dynamic_graph(heap: &Heap, module: &Module, stream: &Stream) -> Result<()> {
    const BLOCKS: u32 = 64;
    const VERTICES: u32 = BLOCKS * 1024;
    let lists = DeviceBuffer::<u64>::zeroed(VERTICES as usize * VEC_WORDS)?;
    let digests = DeviceBuffer::<u64>::zeroed(VERTICES as usize)?;

    unsafe { launch!(module.create_graph<<<BLOCKS, 1024, 0, stream>>>(lists.as_device_ptr())) }?;
    for batch in reference::batches(VERTICES) {
        let (offsets, changes) =
            (batch.offsets.as_slice().as_dbuf()?, batch.changes.as_slice().as_dbuf()?);
        unsafe {
            launch!(module.apply_batch<<<BLOCKS, 1024, 0, stream>>>(
                lists.as_device_ptr(),
                offsets.as_device_ptr(),
                changes.as_device_ptr(),
                digests.as_device_ptr(),
            ))
        }?;
        heap.synchronize()?;
        assert!(digests.as_host_vec()? == batch.digests, "the GPU's graph differs from the CPU's");
        println!("{:8} edges in {:9} bytes", batch.edges, heap.statistics()?.live_bytes);
    }
    unsafe { launch!(module.drop_graph<<<BLOCKS, 1024, 0, stream>>>(lists.as_device_ptr())) }?;
    Ok(heap.synchronize()?)
}

/// `Vec`, `Box`, `String` and `BTreeMap` on the bound heap, and a `Vec` on a second one.
fn collections(heap: &Heap, module: &Module, stream: &Stream) -> Result<()> {
    let other = Heap::builder(heap.device()).limit(64 << 20).build()?;
    let reports = DeviceBuffer::from_slice(&vec![Report::default(); 8 * 1024])?;
    let (handle, out) = (other.raw_ref(), reports.as_device_ptr());
    unsafe { launch!(module.use_collections<<<8, 1024, 0, stream>>>(handle, out)) }?;
    heap.synchronize()?;
    for (thread, report) in (0..).zip(&reports.as_host_vec()?) {
        reference::check_report(thread, report, |at| heap.contains(at), |at| other.contains(at));
    }
    assert_eq!(other.statistics()?.live_chunks, 0);
    println!("the collections are right");
    Ok(())
}
