//! Heaps beside the rest of a CUDA program. These need a GPU.

use std::{ffi::c_void, ptr};

use libloading::Library;
use warpslab::{DeviceBuffer, Error, Grid, Heap, Module, Stream, internals::Runner};

use super::{
    linking::TAKE,
    rig::{GIB, KIB, MIB, Rig},
};

tests![
    a_graph_replays_a_reset_and_a_launch,
    a_checked_heap_resets_beside_a_capture_and_warns_once_within_one,
    a_kernel_grows_its_heap_while_the_host_is_busy,
];

type Handle = *mut c_void;

/// Calls a driver function that warpslab does not wrap, and requires success.
macro_rules! call {
    ($driver:expr, $name:literal($($argument:expr => $type:ty),*)) => {{
        let function = $driver.get::<unsafe extern "C" fn($($type),*) -> i32>($name).unwrap();
        assert_eq!(function($($argument),*), 0, $name);
    }};
}

fn a_graph_replays_a_reset_and_a_launch(rig: &Rig) {
    const GLOBAL_CAPTURE: u32 = 0;

    let module = Module::link(&rig.device, &[TAKE]).unwrap();
    let (kernel, grid) = (module.kernel("take").unwrap(), Grid::new(24, 256));
    let (stream, results) = (Stream::new(&rig.device).unwrap(), rig.upload(&[0u64; 24 * 256]));
    for heap in [rig.fixed_heap(32 * MIB), rig.growing_heap(32 * MIB)] {
        heap.bind(&module).unwrap();
        let (mut graph, mut executable) = (ptr::null_mut(), ptr::null_mut());
        let raw = stream.as_raw();
        // SAFETY: the signatures are those of `cuda.h`, the arguments are the kernel's, and only
        // this stream uses the heap.
        unsafe {
            let driver = Library::new("libcuda.so.1").unwrap();
            let mut context = ptr::null_mut();
            call!(driver, "cuStreamGetCtx"(raw => Handle, &mut context => *mut Handle));
            call!(driver, "cuCtxPushCurrent_v2"(context => Handle));
            call!(driver, "cuStreamBeginCapture_v2"(raw => Handle, GLOBAL_CAPTURE => u32));
            heap.reset_async(&stream).unwrap();
            kernel.launch_async(&stream, grid, &[&results.address(), &(4 * KIB)]).unwrap();
            call!(driver, "cuStreamEndCapture"(raw => Handle, &mut graph => *mut Handle));
            call!(driver, "cuGraphInstantiateWithFlags"(
                &mut executable => *mut Handle, graph => Handle, 0 => u64));
            for _ in 0..10 {
                call!(driver, "cuGraphLaunch"(executable => Handle, raw => Handle));
            }
            stream.synchronize().unwrap();
            call!(driver, "cuGraphExecDestroy"(executable => Handle));
            call!(driver, "cuGraphDestroy"(graph => Handle));
            call!(driver, "cuCtxPopCurrent_v2"(&mut context => *mut Handle));
        }
        let statistics = heap.statistics().unwrap();
        assert_eq!((statistics.failures, statistics.live_chunks), (0, 24 * 256), "{statistics}");
        heap.validate().unwrap();
    }
}

/// The captured stream is a blocking one, so any use of the default stream would end its capture.
fn a_checked_heap_resets_beside_a_capture_and_warns_once_within_one(rig: &Rig) {
    const BLOCKING: u32 = 0;
    const GLOBAL_CAPTURE: u32 = 0;

    let stderr = rig.in_child(&[], || {
        let (heap, other) = (rig.checked_heap(MIB), Stream::new(&rig.device).unwrap());
        let chunk = rig.malloc(&heap, 1, &[8]).addresses[0];
        // SAFETY: the signatures are those of `cuda.h`, the byte lies in the chunk's guard, and
        // only one stream at a time uses the heap.
        unsafe {
            rig.device.write(chunk - 1, &[0u8]).unwrap();
            let driver = Library::new("libcuda.so.1").unwrap();
            let [mut context, mut raw, mut graph] = [ptr::null_mut(); 3];
            call!(driver, "cuStreamGetCtx"(other.as_raw() => Handle, &mut context => *mut Handle));
            call!(driver, "cuCtxPushCurrent_v2"(context => Handle));
            call!(driver, "cuStreamCreate"(&mut raw => *mut Handle, BLOCKING => u32));
            call!(driver, "cuStreamBeginCapture_v2"(raw => Handle, GLOBAL_CAPTURE => u32));
            heap.reset_async(&other).unwrap();
            (0..2).for_each(|_| heap.reset_async(&Stream::from_raw(&rig.device, raw)).unwrap());
            call!(driver, "cuStreamEndCapture"(raw => Handle, &mut graph => *mut Handle));
            call!(driver, "cuGraphDestroy"(graph => Handle));
            call!(driver, "cuStreamDestroy_v2"(raw => Handle));
            call!(driver, "cuCtxPopCurrent_v2"(&mut context => *mut Handle));
        }
        assert!(matches!(heap.synchronize(), Err(Error::Misuse { count: 1, .. })));
    });
    let Some(stderr) = stderr else { return };
    assert_eq!(stderr.matches("captured into a graph").count(), 1, "{stderr}");
}

/// A driver call that waits for the kernel, and meanwhile locks out the growth thread, would
/// leave the kernel with nulls.
fn a_kernel_grows_its_heap_while_the_host_is_busy(rig: &Rig) {
    let module = Module::link(&rig.device, &[TAKE]).unwrap();
    let (kernel, threads) = (module.kernel("take").unwrap(), GIB / (8 * KIB));
    let results = DeviceBuffer::<u64>::zeroed(&rig.device, threads as usize).unwrap();
    let (stream, grid) = (Stream::default_on(&rig.device), Grid::new(threads as u32 / 256, 256));
    let unused_module = Module::link(&rig.device, &[TAKE]).unwrap();
    let queue_idle_kernels = |count| {
        let kernel = unused_module.kernel("take").unwrap();
        for _ in 0..count {
            // SAFETY: these are the kernel's parameters, and the module is bound to no heap.
            unsafe { kernel.launch_async(&stream, Grid::new(1, 1), &[&results.address(), &0u64]) }
                .unwrap();
        }
    };
    let chores: [(&str, &dyn Fn()); 6] = [
        ("copying", &|| drop(results.to_vec().unwrap())),
        ("allocating and freeing", &|| drop(rig.upload(&[0u8]))),
        ("creating a heap", &|| drop(Heap::new(&rig.device).unwrap())),
        ("loading a module", &|| drop(Runner::new(&rig.device).unwrap())),
        ("a kernel's first launch", &|| queue_idle_kernels(1)),
        ("filling the launch queue", &|| queue_idle_kernels(3000)),
    ];
    for (name, chore) in chores {
        let heap = Heap::new(&rig.device).unwrap();
        heap.bind(&module).unwrap();
        // SAFETY: these are the kernel's parameters, with an element for each thread.
        unsafe { kernel.launch_async(&stream, grid, &[&results.address(), &(8 * KIB)]) }.unwrap();
        chore();
        assert_eq!(heap.statistics().unwrap().live_chunks, threads, "during {name}");
    }
}
