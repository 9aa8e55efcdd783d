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
mod pass;

pub use self::flatten::{Flatten, Locate, SPAN_BYTES};
pub use self::lists::{Fault, Lists, Release};
pub use self::offsets::{Measure, Scan, Summary, Tiles};
pub use self::pass::{Pass, Words};
use crate::platform::grid::LANES;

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
