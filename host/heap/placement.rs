//! Fitting a heap into a range of addresses, and the bounds on its size.

use warpslab_device::internals::geometry::{Geometry, MAX_SLAB_BYTES, MAX_SLABS};

use crate::{
    error::{Error, Result},
    units::Bytes,
};

/// Room for the metadata and a few slabs, however the memory is aligned.
pub(crate) const SMALLEST_LIMIT: u64 = 64 << 10;
pub(crate) const LARGEST_LIMIT: u64 = MAX_SLABS as u64 * MAX_SLAB_BYTES as u64;

/// Where a heap lies.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub geometry: Geometry,
    /// The address of the first slab.
    pub base: u64,
    pub limit: u64,
}

impl Placement {
    /// As many aligned slabs as fit in the range, above their metadata.
    pub fn within(start: u64, limit: u64) -> Result<Self> {
        let geometry =
            Geometry::fitting(start as usize, limit as usize).ok_or_else(|| too_small(limit))?;
        Ok(Self { geometry, base: geometry.base_from(start as usize) as u64, limit })
    }
}

pub(crate) fn check_reserve(bytes: u64, limit: u64) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let (bytes, limit) = (Bytes(bytes), Bytes(limit));
    Err(Error::InvalidArgument(format!("cannot reserve {bytes:#} in a heap limited to {limit:#}")))
}

pub(crate) fn check_limit(limit: u64) -> Result<()> {
    match limit {
        ..SMALLEST_LIMIT => Err(too_small(limit)),
        SMALLEST_LIMIT..=LARGEST_LIMIT => Ok(()),
        _ => Err(Error::InvalidArgument(format!(
            "a heap of {:#} is too large: the most is {:#}",
            Bytes(limit),
            Bytes(LARGEST_LIMIT)
        ))),
    }
}

fn too_small(limit: u64) -> Error {
    let (limit, least) = (Bytes(limit), Bytes(SMALLEST_LIMIT));
    Error::InvalidArgument(format!("a heap of {limit:#} is too small: the least is {least}"))
}
