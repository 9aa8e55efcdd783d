//! The packed half of a list.

use core::fmt;

use super::Element;

/// Bits 0 to 15 hold an element's size, and bits 16 and 17 its [kind](super::ElementKind).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct ElementType(u32);

impl ElementType {
    const BITS: u32 = 18;

    /// The type of `T`.
    pub const fn of<T: Element>() -> Self {
        const { assert!(size_of::<T>() != 0 && size_of::<T>() < 1 << 16, "1 to 65535 bytes") };
        Self((T::KIND as u32) << 16 | size_of::<T>() as u32)
    }

    /// From C's `WARPSLAB_TYPE`.
    pub fn from_raw(raw: u32) -> Option<Self> {
        (raw >> Self::BITS == 0 && Self(raw).bytes() != 0).then_some(Self(raw))
    }

    /// The size of an element.
    #[inline(always)]
    pub fn bytes(self) -> u64 {
        (self.0 & 0xffff).into()
    }

    /// Whether elements of one type may be read as the other.
    #[inline(always)]
    pub fn matches(self, other: Self) -> bool {
        self == other || self.bytes() == other.bytes() && (self.is_opaque() || other.is_opaque())
    }

    /// Whether nothing but its size is known.
    #[inline(always)]
    pub fn is_opaque(self) -> bool {
        self.kind() == 0
    }

    #[inline(always)]
    fn kind(self) -> u32 {
        self.0 >> 16
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            0 => write!(f, "elements of {} bytes", self.bytes()),
            1 => write!(f, "uint{}", self.bytes() * 8),
            2 => write!(f, "int{}", self.bytes() * 8),
            _ => write!(f, "float{}", self.bytes() * 8),
        }
    }
}

/// | Bits | Field |
/// |---|---|
/// | 0 to 39 | the number of elements |
/// | 40 to 57 | their [`ElementType`] |
/// | 58 | the list could not grow, so elements are missing |
/// | 59 | it has been gathered or freed |
/// | 60 to 63 | 0 |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Shape(pub u64);

#[allow(missing_docs)]
impl Shape {
    const COUNT_BITS: u32 = 40;
    const FAILED: u64 = 1 << 58;
    pub const STALE: Self = Self(1 << 59);
    pub const MAX_COUNT: usize = (1 << Self::COUNT_BITS) - 1;

    #[inline(always)]
    pub fn new(element: ElementType, count: usize) -> Self {
        let bits = u64::from(element.0) << Self::COUNT_BITS | count.min(Self::MAX_COUNT) as u64;
        Self(bits).failed_if(count > Self::MAX_COUNT)
    }

    #[inline(always)]
    pub fn failed_if(self, failed: bool) -> Self {
        Self(self.0 | if failed { Self::FAILED } else { 0 })
    }

    #[inline(always)]
    pub fn count(self) -> u64 {
        self.0 & Self::MAX_COUNT as u64
    }

    #[inline(always)]
    pub fn element(self) -> ElementType {
        ElementType((self.0 >> Self::COUNT_BITS) as u32 & ((1 << ElementType::BITS) - 1))
    }

    #[inline(always)]
    pub fn bytes(self) -> u64 {
        self.count() * self.element().bytes()
    }

    #[inline(always)]
    pub fn has_failed(self) -> bool {
        self.0 & Self::FAILED != 0
    }

    /// Whether it could be that of a list which has not been gathered.
    #[inline(always)]
    pub fn is_plausible(self) -> bool {
        self.0 < Self::STALE.0 && self.element().bytes() != 0
    }
}
