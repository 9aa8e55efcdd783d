//! Runs `gather`'s passes on either device.

use std::sync::Arc;

use warpslab_device::gather::{Flatten, Locate, Measure, Pass, Release, Scan};

use crate::{
    driver::{Device, Stream},
    error::{Error, Result},
    launch::module::{Grid, Module},
    memory::pool::Pool,
};

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/gather.ptx"));
const BLOCK_WARPS: u32 = 4;

/// What a heap makes at its first `gather`, and keeps.
#[derive(Debug)]
pub(crate) struct Launcher {
    /// The CPU has none.
    module: Option<Module>,
    pub pool: Arc<Pool>,
}

impl Launcher {
    /// Waits for the GPU.
    pub fn new(device: &Device) -> Result<Self> {
        let module =
            device.is_gpu().then(|| Module::load_own(device, fat_binary(), PTX)).transpose()?;
        if let Some(module) = &module {
            // Or the driver would load each at its first launch, and wait for the GPU again.
            for name in [Measure::NAME, Scan::NAME, Locate::NAME, Flatten::NAME, Release::NAME] {
                module.kernel(name)?;
            }
        }
        Ok(Self { module, pool: Pool::new(device)? })
    }

    /// Queues a pass on the GPU, or runs it on this thread.
    ///
    /// # Safety
    /// When the stream gets to it, its arrays are as [`Pass::run`] needs them.
    pub unsafe fn run<P: Pass>(&self, stream: &Stream, pass: P) -> Result<()> {
        let Some(module) = self.module.as_ref().filter(|_| pass.warps() > 0) else {
            // SAFETY: a warp has one lane here, and the rest is the caller's promise.
            (0..pass.warps()).for_each(|warp| unsafe { pass.run(warp, 0) });
            return Ok(());
        };
        let blocks = u32::try_from(pass.warps().div_ceil(BLOCK_WARPS.into()))
            .map_err(|_| Error::InvalidArgument("the lists do not fit a grid".into()))?;
        let grid = Grid::new(blocks, BLOCK_WARPS * 32);
        // SAFETY: every entry point takes its pass, and the rest is the caller's promise.
        unsafe { module.kernel(P::NAME)?.launch_async(stream, grid, &[&pass]) }
    }
}

/// The C library is built with machine code, which spares the driver a compilation.
#[cfg(warpslab_gather_image)]
fn fat_binary() -> Option<&'static [u8]> {
    /// The driver reads its header as words.
    #[repr(C, align(16))]
    struct Aligned<T: ?Sized>(T);
    static IMAGE: &Aligned<[u8]> = &Aligned(*include_bytes!(env!("WARPSLAB_GATHER_IMAGE")));
    Some(&IMAGE.0)
}

#[cfg(not(warpslab_gather_image))]
fn fat_binary() -> Option<&'static [u8]> {
    None
}
