//! How a heap's limit divides into metadata and slabs.

use super::class::Class;
use super::metadata::Layout;
use crate::platform::{Native, Platform};
use crate::sync::stack;

/// The smallest slab that a heap's limit selects.
pub const MIN_SLAB_BYTES: usize = 4 << 10;
/// The largest slab.
pub const MAX_SLAB_BYTES: usize = 2 << 20;
/// The most slabs in a heap: as many as the slab cache can index.
pub const MAX_SLABS: u32 = stack::END;

/// Below the largest slab size, a heap gets at least this many slabs' worth of bytes, so that
/// one part-filled slab for each class in use stays a small share of it.
const TARGET_SLABS: usize = 256;

/// The size and number of a heap's slabs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    slab_shift: u32,
    slab_count: u32,
}

impl Geometry {
    /// Exactly these slabs. `None` unless their size is a power of two from 32 bytes to
    /// [`MAX_SLAB_BYTES`], and their number is from 1 to [`MAX_SLABS`].
    pub fn new(slab_bytes: usize, slab_count: u32) -> Option<Self> {
        let valid = (slab_bytes as u32).is_power_of_two()
            && (32..=MAX_SLAB_BYTES).contains(&slab_bytes)
            && (1..=MAX_SLABS).contains(&slab_count);
        valid.then(|| Self { slab_shift: (slab_bytes as u32).trailing_zeros(), slab_count })
    }

    /// The slab size that suits a heap of `limit` bytes.
    pub fn slab_bytes_for(limit: usize) -> usize {
        1 << ((limit / TARGET_SLABS).clamp(MIN_SLAB_BYTES, MAX_SLAB_BYTES) as u32).ilog2()
    }

    /// As many aligned slabs as fit above their metadata in `limit` bytes from the address `start`.
    pub fn fitting(start: usize, limit: usize) -> Option<Self> {
        let slab_bytes = Self::slab_bytes_for(limit);
        let fits = |geometry: &Self| {
            geometry.base_from(start) + geometry.all_slabs_bytes() <= start + limit
        };
        let most = u32::try_from(limit / slab_bytes).ok()?;
        (1..=most).rev().filter_map(|slabs| Self::new(slab_bytes, slabs)).find(fits)
    }

    /// The address of the first slab, in a heap whose memory begins at `start`.
    pub fn base_from(self, start: usize) -> usize {
        (start + self.metadata_bytes()).next_multiple_of(self.slab_bytes())
    }

    /// The size of one slab.
    pub fn slab_bytes(self) -> usize {
        1 << self.slab_shift
    }

    /// The number of slabs, committed or not.
    pub fn slab_count(self) -> u32 {
        self.slab_count
    }

    /// The size of all the slabs together.
    pub fn all_slabs_bytes(self) -> usize {
        (self.slab_count as usize) << self.slab_shift
    }

    /// The size of the metadata, which ends where the slabs begin.
    pub fn metadata_bytes(self) -> usize {
        self.layout(0).metadata_bytes(self.slab_count)
    }

    /// The layout of a heap whose slabs begin at `base`.
    ///
    /// `base` must be a multiple of 4096. Chunks are naturally aligned only as far as `base` is,
    /// so a real heap aligns it to the slab size.
    pub fn layout(self, base: usize) -> Layout {
        Layout::new(base, self.slab_shift, self.slab_count)
    }

    /// How many chunks of `size` bytes an empty heap holds.
    pub fn capacity(self, size: usize) -> usize {
        let slabs = self.slab_count as usize;
        match Class::of(size, self.slab_shift) {
            Some(class) => {
                slabs * class.shape(self.slab_shift, Native::TABLE_BITMAP_WORDS).capacity as usize
            }
            None => slabs.checked_div(size.div_ceil(self.slab_bytes())).unwrap_or(0),
        }
    }

    /// The default size of the slab cache: 64 MiB, or an eighth of a small heap.
    pub fn default_cache_slabs(self) -> u32 {
        ((64 << 20) >> self.slab_shift).min(self.slab_count.div_ceil(8))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_take_nearly_all_of_any_limit_and_never_more() {
        for limit in (20..=40).flat_map(|shift| [1usize << shift, (3 << shift) / 2 + 777]) {
            let geometry = Geometry::fitting(256, limit).unwrap();
            let base = geometry.base_from(256);
            assert!(
                base >= 256 + geometry.metadata_bytes()
                    && base.is_multiple_of(geometry.slab_bytes())
            );
            assert!(base + geometry.all_slabs_bytes() <= 256 + limit);
            let share = geometry.all_slabs_bytes() as f64 / limit as f64;
            assert!(share > if limit < 16 << 20 { 0.93 } else { 0.99 }, "{limit}: {share}");
        }
    }

    #[test]
    fn impossible_geometries_are_refused() {
        assert_eq!(Geometry::fitting(0, 8192), None);
        assert_eq!(Geometry::fitting(0, usize::MAX), None);
        assert_eq!(Geometry::new(0, 1), None);
        assert_eq!(Geometry::new(5000, 1), None);
        assert_eq!(Geometry::new(4096, 1 << 20), None);
    }
}
