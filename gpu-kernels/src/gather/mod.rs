//! The kernels that turn an array of lists into offsets and flat values.
//!
//! | Pass | A warp takes | Job |
//! |---|---|---|
//! | [`Measure`] | a tile of rows | checks the lists, and sums their lengths |
//! | [`Scan`] | a tile of rows | writes the offsets |
//! | [`Locate`] | a span for each lane | finds the row in which a span of the values starts |
//! | [`Flatten`] | a span | copies it, so a long row is shared among many warps |
//! | [`Release`] | a row for each lane | frees the chunks, and marks the lists as stale |
//!
//! The host reads the [`Summary`] after the first. Until then no list or chunk has been changed.

#![allow(missing_docs)]

mod flatten;
mod lists;
mod offsets;

pub use self::flatten::{Flatten, Locate, SPAN_BYTES};
pub use self::lists::{Fault, Lists, Release};
pub use self::offsets::{Measure, Scan, Summary, Tiles};
use crate::platform::grid::LANES;

/// One launch. Implementors are `#[repr(C)]`, and hold addresses on the device that runs them.
pub trait Pass: Copy + Sync {
    /// The GPU entry point, which takes the pass.
    const NAME: &'static str;

    /// The same on every device, since the host works it out for the GPU.
    fn warps(&self) -> u64;

    /// # Safety
    /// Every lane of every warp runs once, a warp's lanes together, after the passes before it. The
    /// arrays are alive and of the documented lengths, and nothing else uses them or the lists' chunks.
    unsafe fn run(&self, warp: u64, lane: u64);
}

macro_rules! entries {
    ($($name:ident: $pass:ty;)*) => {$(
        crate::platform::compiler::gpu_entry! {
            fn $name(pass: $pass) {
                let thread = crate::platform::grid::thread_index();
                if thread / LANES < pass.warps() {
                    // SAFETY: the host launches whole warps, and vouches for the rest.
                    unsafe { pass.run(thread / LANES, thread % LANES) }
                }
            }
        }
    )*};
}

entries! {
    warpslab_measure: Measure;
    warpslab_scan: Scan;
    warpslab_locate: Locate;
    warpslab_flatten: Flatten;
    warpslab_release: Release;
}

/// What a warp takes in a pass that gives each GPU lane one item.
const WARP_ITEMS: u64 = 32;

/// A lane's items, where each warp takes `per_warp`.
#[inline(always)]
fn lanes_items(per_warp: u64, warp: u64, lane: u64) -> impl Iterator<Item = u64> {
    (0..per_warp / LANES).map(move |step| warp * per_warp + step * LANES + lane)
}

/// The address of an array of words.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Words(pub u64);

impl Words {
    #[inline(always)]
    fn at(self, index: u64) -> *mut u64 {
        (self.0 + 8 * index) as *mut u64
    }
}
