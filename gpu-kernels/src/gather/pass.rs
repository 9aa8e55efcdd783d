//! What the passes share.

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

/// What a warp takes in a pass that gives each GPU lane one item.
pub(super) const WARP_ITEMS: u64 = 32;

/// A lane's items, where each warp takes `per_warp`.
#[inline(always)]
pub(super) fn lanes_items(per_warp: u64, warp: u64, lane: u64) -> impl Iterator<Item = u64> {
    (0..per_warp / LANES).map(move |step| warp * per_warp + step * LANES + lane)
}

/// The address of an array of words.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Words(pub u64);

impl Words {
    #[inline(always)]
    pub(super) fn at(self, index: u64) -> *mut u64 {
        (self.0 + 8 * index) as *mut u64
    }
}
