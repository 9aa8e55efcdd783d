//! The types that a list can hold.

/// What `gather` knows of an element, besides its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ElementKind {
    /// Anything else, such as a struct. It matches every kind of its size.
    Opaque = 0,
    /// An unsigned integer, or a byte of text.
    Unsigned = 1,
    /// A signed integer.
    Signed = 2,
    /// A floating-point number.
    Float = 3,
}

/// What a list can hold, of 1 to 65535 bytes. For a struct, write `impl Element for Point {}`.
pub trait Element: Copy {
    /// Lets `gather` refuse a list of another type.
    const KIND: ElementKind = ElementKind::Opaque;
}

macro_rules! elements {
    ($($kind:ident: $($type:ty)*;)*) => {
        $($(impl Element for $type {
            const KIND: ElementKind = ElementKind::$kind;
        })*)*
    };
}

elements! {
    Unsigned: u8 u16 u32 u64 u128 usize;
    Signed: i8 i16 i32 i64 i128 isize;
    Float: f32 f64;
}

impl<T: Element, const N: usize> Element for [T; N] {}
