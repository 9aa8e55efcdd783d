//! The same kernel with serde_json on CUDA's own heap. Its results are still warpslab's lists.

use std::{ffi::c_void, ptr, time::Duration};

use anyhow::{Result, ensure};
use libloading::Library;
use warpslab::Heap;

use crate::{COUNTS, Code, HEAP_BYTES, load, measure, orders::Rows};

const CODE: Code = include!(concat!(env!("OUT_DIR"), "/cuda-malloc.rs"));
/// A run is left out if the one before says that it would take longer.
const PATIENCE: Duration = Duration::from_secs(8);

pub fn run(heap: &Heap, cases: &[(Rows, Rows)]) -> Result<()> {
    size_cudas_heap()?;
    let module = load(heap.device(), CODE)?;
    crate::warm_up(heap, &module)?;
    let mut each = Duration::ZERO;
    for (count, (orders, expected)) in COUNTS.into_iter().zip(cases) {
        if each * count as u32 > PATIENCE {
            println!("{count:9}  CUDA's malloc: left out, as it would take over {PATIENCE:?}");
        } else {
            each = measure("CUDA's malloc", heap, &module, orders, expected)? / count as u32;
        }
    }
    Ok(())
}

fn size_cudas_heap() -> Result<()> {
    const MALLOC_HEAP_SIZE: u32 = 2;
    type Handle = *mut c_void;

    let mut context = ptr::null_mut();
    // SAFETY: the signatures are those of `cuda.h`. warpslab has started the driver and keeps it loaded.
    let codes = unsafe {
        let driver = Library::new("libcuda.so.1")?;
        let retain = driver
            .get::<unsafe extern "C" fn(*mut Handle, i32) -> i32>("cuDevicePrimaryCtxRetain")?;
        let enter = driver.get::<unsafe extern "C" fn(Handle) -> i32>("cuCtxSetCurrent")?;
        let limit = driver.get::<unsafe extern "C" fn(u32, u64) -> i32>("cuCtxSetLimit")?;
        [retain(&mut context, 0), enter(context), limit(MALLOC_HEAP_SIZE, HEAP_BYTES)]
    };
    ensure!(codes == [0; 3], "CUDA's heap could not be sized: the driver gave {codes:?}");
    Ok(())
}
