//! Loads, launches and copies for the rig by way of `cust`, if `WARPSLAB_TEST_LAUNCHER` is `cust`.

use std::{env, ptr};

use cust::prelude::*;
use warpslab::internals::{BLOCK_THREADS, Runner};
use warpslab_device::kernels::{Array, Entry, calls::Calls};

pub struct CustLauncher {
    module: Module,
    context: Context,
}

impl CustLauncher {
    pub fn if_chosen(device: &warpslab::Device) -> Option<Self> {
        let is_chosen = env::var("WARPSLAB_TEST_LAUNCHER").is_ok_and(|name| name == "cust");
        let ordinal = device.ordinal().filter(|_| is_chosen)?;
        let context = Context::new(Device::get_device(ordinal).unwrap()).unwrap();
        let module = Module::from_cubin(Runner::machine_code(device).unwrap(), &[]).unwrap();
        Some(Self { module, context })
    }

    /// Runs a workload to its end.
    ///
    /// # Safety
    /// As for [`Runner::run_async`].
    pub unsafe fn run<W: Entry>(&self, threads: u64, workload: W) {
        // A clone makes the context this thread's.
        let _current = self.context.clone();
        let kernel = self.module.get_function(W::NAME).unwrap();
        let stream = Stream::new(StreamFlags::DEFAULT, None).unwrap();
        let blocks = u32::try_from(threads.div_ceil(BLOCK_THREADS.into())).unwrap().max(1);
        let arguments =
            [ptr::from_ref(&workload).cast_mut().cast(), ptr::from_ref(&threads).cast_mut().cast()];
        // SAFETY: every entry point takes its workload and the number of threads.
        unsafe { stream.launch(&kernel, blocks, BLOCK_THREADS, 0, &arguments) }.unwrap();
        stream.synchronize().unwrap();
    }

    /// Runs [`Calls`], and gives what that leaves in `chunks`.
    ///
    /// # Safety
    /// The heaps are alive, and the chunks are the caller's.
    pub unsafe fn call(&self, heaps: &[u64], calls: &[[u64; 3]], chunks: &[u64]) -> Vec<u64> {
        let _current = self.context.clone();
        let [heaps, words, chunks] =
            [heaps, calls.as_flattened(), chunks].map(|all| DeviceBuffer::from_slice(all).unwrap());
        let workload = Calls {
            heaps: Array::new(heaps.as_device_ptr().as_raw(), heaps.len() as u64),
            calls: Array::new(words.as_device_ptr().as_raw(), calls.len() as u64),
            chunks: Array::new(chunks.as_device_ptr().as_raw(), chunks.len() as u64),
        };
        // SAFETY: the arrays outlive the run, and the rest is the caller's promise.
        unsafe { self.run(chunks.len() as u64, workload) };
        chunks.as_host_vec().unwrap()
    }
}
