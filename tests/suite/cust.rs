//! A program that loads and launches its kernels with `cust`. This needs a GPU.

use cust::{launch, prelude::*};

use super::{
    linking::TAKE,
    rig::{MIB, Rig},
};

tests![a_module_and_a_stream_of_cust_use_a_heap, a_heap_in_a_buffer_of_cust_is_a_typed_argument];

/// `take_from(void** chunks, warpslab_heap_ref heap)` is as `take`, for 512 bytes of that heap.
fn take_from() -> String {
    let call = "call (result), warpslab_malloc, (argument);";
    let with_heap = ".param .b64 bytes; st.param.b64 [bytes], 512; \
                     call (result), warpslab_heap_malloc, (argument, bytes);";
    take().replace("take(", "take_from(").replace(call, with_heap)
}

fn take() -> &'static str {
    &TAKE[TAKE.find(".visible .entry").unwrap()..]
}

fn load() -> Module {
    Module::from_ptx([warpslab::PTX, take(), &take_from()].join("\n"), &[]).unwrap()
}

fn a_module_and_a_stream_of_cust_use_a_heap(rig: &Rig) {
    let _context = Context::new(Device::get_device(0).unwrap()).unwrap();
    let module = load();
    let stream = Stream::new(StreamFlags::NON_BLOCKING, None).unwrap();
    let results = DeviceBuffer::from_slice(&[0u64; 1024]).unwrap();

    let heap = rig.fixed_heap(MIB);
    heap.bind_cust(&module).unwrap();
    for _ in 0..3 {
        // SAFETY: only this stream uses the heap, and the arguments are the kernel's.
        unsafe {
            heap.reset_async(&warpslab::Stream::from_cust(&rig.device, &stream)).unwrap();
            launch!(module.take<<<8, 128, 0, stream>>>(results.as_device_ptr(), 512u64)).unwrap();
        }
    }
    assert_eq!(heap.statistics().unwrap().live_chunks, 1024);
    assert!(results.as_host_vec().unwrap().into_iter().all(|address| heap.contains(address)));
}

fn a_heap_in_a_buffer_of_cust_is_a_typed_argument(rig: &Rig) {
    let _context = Context::new(Device::get_device(0).unwrap()).unwrap();
    let (module, stream) = (load(), Stream::new(StreamFlags::DEFAULT, None).unwrap());
    let results = DeviceBuffer::from_slice(&[0u64; 1024]).unwrap();
    let memory = DeviceBuffer::from_slice(&vec![0xffu8; 2 * MIB as usize]).unwrap();
    let start = memory.as_device_ptr().as_raw();

    let heap = warpslab::Heap::builder(&rig.device).build_in_cust(memory).unwrap();
    let handle = heap.gpu_ref().unwrap();
    // SAFETY: the arguments are the kernel's, and the heap outlives it.
    unsafe { launch!(module.take_from<<<8, 128, 0, stream>>>(results.as_device_ptr(), handle)) }
        .unwrap();
    heap.synchronize().unwrap();
    assert_eq!(heap.statistics().unwrap().live_chunks, 1024);
    let chunks = results.as_host_vec().unwrap();
    assert!(chunks.iter().all(|address| (start..start + 2 * MIB).contains(address)));
    heap.validate().unwrap();
}
