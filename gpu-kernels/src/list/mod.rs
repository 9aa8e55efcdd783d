//! A row of a result, as a kernel leaves it for the host's `gather`. `warpslab_list.h` declares the
//! same layout.

mod element;
pub(crate) mod shape;
mod vector;

use core::marker::PhantomData;

pub use self::element::{Element, ElementKind};
use self::shape::{ElementType, Shape};
pub use self::vector::Vector;

/// A finished row: the address of a chunk, and the number and type of the elements in it.
///
/// It comes without a copy from a [`Vector`], or from a `Vec<T>` or `String` whose allocator is the
/// heap. Only the host frees the chunk, by gathering one copy of the list. All zeros is an empty list.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[must_use = "the chunk stays allocated until the list is gathered"]
pub struct List<T> {
    pub(crate) data: u64,
    pub(crate) shape: Shape,
    element: PhantomData<T>,
}

impl<T> List<T> {
    /// A list with no elements and no chunk.
    pub const EMPTY: Self = Self::with_shape(0, Shape(0));

    pub(crate) const fn with_shape(data: u64, shape: Shape) -> Self {
        Self { data, shape, element: PhantomData }
    }
}

impl<T: Element> List<T> {
    /// A list of the first `len` elements in a chunk, which it takes over. Write them before
    /// it is gathered.
    #[inline]
    pub fn from_chunk(chunk: *mut T, len: usize) -> Self {
        Self::with_shape(chunk as u64, Shape::new(ElementType::of::<T>(), len))
    }
}

// SAFETY: it is two integers, and no safe method follows the address.
#[cfg(feature = "bytemuck")]
unsafe impl<T> bytemuck::Zeroable for List<T> {}
// SAFETY: as above, and they leave no padding.
#[cfg(feature = "bytemuck")]
unsafe impl<T: Copy + 'static> bytemuck::Pod for List<T> {}

#[cfg(feature = "global-allocator")]
mod from_collections {
    extern crate alloc;

    use alloc::{string::String, vec::Vec};
    use core::mem::ManuallyDrop;

    use super::{Element, List};

    impl<T: Element> From<Vec<T>> for List<T> {
        #[inline]
        fn from(elements: Vec<T>) -> Self {
            let mut elements = ManuallyDrop::new(elements);
            match elements.capacity() {
                // Its pointer is not a chunk's.
                0 => Self::EMPTY,
                _ => Self::from_chunk(elements.as_mut_ptr(), elements.len()),
            }
        }
    }

    impl From<String> for List<u8> {
        #[inline]
        fn from(text: String) -> Self {
            text.into_bytes().into()
        }
    }
}
