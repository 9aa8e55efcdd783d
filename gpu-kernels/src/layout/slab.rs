//! The two packed words that describe a slab.

use super::class::{Class, Shape};
use super::mark::Mark;

/// What a slab is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// No memory is committed for it.
    Absent,
    /// In the cache, in the pool, or held by one thread on its way to or from them.
    Unused,
    /// Part of one large chunk.
    Run,
    /// Divided into chunks of one class.
    Chunks(Class),
}

impl Role {
    #[inline(always)]
    fn code(self) -> u32 {
        match self {
            Self::Absent => 0,
            Self::Unused => 1,
            Self::Run => 2,
            Self::Chunks(class) => 3 + class.0,
        }
    }
}

/// The authority on a slab.
///
/// | Bits | Field |
/// |---|---|
/// | 0 to 31 | count: chunks that are live or leased, and reservations about to be undone |
/// | 32 to 39 | the host's [`Mark`], into which no addition carries |
/// | 40 to 47 | [`Role`] |
/// | 48 to 55 | of an unused slab: one more than its last class, or 0 if its contents are unknown |
/// | 56 and 57 | flags |
/// | 63 | polarity: the value of a taken chunk's bit |
///
/// A thread that followed a stale hint may add to the count of any slab at any time, and then undoes
/// that. So the count has room for a full slab from the fetcher of every slot, and every change
/// preserves it, except the compare-and-swap that retires a slab with a count of 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State(pub u64);

impl State {
    /// A refusal rests on this slab being full.
    pub const SEEN_FULL: u64 = 1 << 56;
    /// A refusal rests on this slab not being empty.
    pub const SEEN_OCCUPIED: u64 = 1 << 57;
    /// Adding this flips the polarity.
    pub const POLARITY: u64 = 1 << 63;
    /// The field of the last class.
    pub const LAST_CLASS: u64 = 0xff << Self::LAST_CLASS_SHIFT;
    /// Where the [`Mark`] lies.
    pub const MARK_SHIFT: u32 = 32;
    pub(crate) const LOST: u64 = (Mark::LOST.0 as u64) << Self::MARK_SHIFT;

    const ROLE_SHIFT: u32 = 40;
    const LAST_CLASS_SHIFT: u32 = 48;

    /// This slab of `class` once it has been retired. All its bits say free, so with the other
    /// polarity they say taken, as a fresh lease needs.
    #[inline(always)]
    pub(crate) fn retired(self, class: Class) -> Self {
        let last_class = u64::from(class.0 + 1) << Self::LAST_CLASS_SHIFT;
        let unused = Self::role_change(Role::Absent, Role::Unused);
        Self(!self.0 & Self::POLARITY | last_class | unused).with_mark(self.mark())
    }

    /// The class for which every bit of an unused slab's bitmap says taken, unless it is marked.
    #[inline(always)]
    pub fn last_class(self) -> Option<Class> {
        u32::from((self.0 >> Self::LAST_CLASS_SHIFT) as u8).checked_sub(1).map(Class)
    }

    /// The value of a taken chunk's bit.
    #[inline(always)]
    pub fn polarity(self) -> bool {
        self.has(Self::POLARITY)
    }

    /// The host's mark.
    #[inline(always)]
    pub fn mark(self) -> Mark {
        Mark((self.0 >> Self::MARK_SHIFT) as u8)
    }

    /// Whether the host has marked the slab, whose bitmap then need not match its count.
    #[inline(always)]
    pub fn is_marked(self) -> bool {
        self.mark() != Mark::NONE
    }

    /// The same state with another mark.
    #[inline(always)]
    pub fn with_mark(self, mark: Mark) -> Self {
        Self(self.0 & !(0xff << Self::MARK_SHIFT) | u64::from(mark.0) << Self::MARK_SHIFT)
    }

    /// Whether the slab hands out chunks of `class`.
    #[inline(always)]
    pub fn serves(self, class: Class) -> bool {
        self.is(Role::Chunks(class)) & !self.is_marked()
    }

    /// Whether the slab belongs in the set of `class`.
    #[inline(always)]
    pub fn is_roomy(self, class: Class, shape: Shape) -> bool {
        self.serves(class) & (self.count() <= shape.roomy_count())
    }

    /// Whether only a grant can make the slab usable.
    #[inline(always)]
    pub fn needs_grant(self) -> bool {
        self.is(Role::Absent) | self.mark().is_closed()
    }

    /// Whether the slab has nothing in it, and nothing on its way, but these `leased` chunks.
    #[inline(always)]
    pub fn holds_only(self, leased: u32) -> bool {
        (self.count() == leased) & !self.is(Role::Run)
    }

    /// What to add to a state to change its role and nothing else.
    #[inline(always)]
    pub(crate) fn role_change(from: Role, to: Role) -> u64 {
        u64::from(to.code()).wrapping_sub(from.code().into()) << Self::ROLE_SHIFT
    }

    /// The count.
    #[inline(always)]
    pub fn count(self) -> u32 {
        self.0 as u32
    }

    /// Whether any of `flags` is set.
    #[inline(always)]
    pub fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    /// The `SEEN` flags that are set but not true.
    #[inline(always)]
    pub(crate) fn refuted_flags(self, capacity: u32) -> u64 {
        let not_full = if self.count() < capacity { Self::SEEN_FULL } else { 0 };
        let not_occupied = if self.count() == 0 { Self::SEEN_OCCUPIED } else { 0 };
        self.0 & (not_full | not_occupied)
    }

    /// The state with `chunks` taken off the count.
    #[inline(always)]
    pub(crate) fn less(self, chunks: u32) -> Self {
        Self(self.0 - u64::from(chunks))
    }

    /// Whether taking `chunks` off the count may refute a flag, or leaves the slab empty or newly roomy.
    #[inline(always)]
    pub(crate) fn drop_matters(self, chunks: u32, shape: Shape) -> bool {
        let left = self.count() - chunks;
        let newly_roomy = shape.roomy_count().wrapping_sub(left) < chunks;
        (left == 0) | newly_roomy | self.has(Self::SEEN_FULL)
    }

    /// Whether the role is `role`.
    #[inline(always)]
    pub fn is(self, role: Role) -> bool {
        self.role_code() == role.code()
    }

    /// The role.
    #[inline(always)]
    pub fn role(self) -> Role {
        match self.role_code() {
            0 => Role::Absent,
            1 => Role::Unused,
            2 => Role::Run,
            code => Role::Chunks(Class(code - 3)),
        }
    }

    #[inline(always)]
    fn role_code(self) -> u32 {
        ((self.0 >> Self::ROLE_SHIFT) as u8).into()
    }
}

/// What `free` needs to know about a slab, kept away from the contended [`State`].
///
/// The slab's sole holder writes it before handing out a chunk, and clears it on retirement.
///
/// | Bits | With a class | First slab of a run | Otherwise |
/// |---|---|---|---|
/// | 0 to 6 | class | 0 | 0 |
/// | 7 | the bitmap is in the slab | 0 | 0 |
/// | 8 to 31 | capacity | 0 | 0 |
/// | 32 to 63 | 2^32 / chunk size, rounded up | slabs in the run | 0 |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor(pub u64);

impl Descriptor {
    /// No chunk starts in the slab.
    pub const NONE: Self = Self(0);

    /// The descriptor of a slab of `class`.
    #[inline(always)]
    pub fn of_class(class: Class, shape: Shape) -> Self {
        let reciprocal = u32::MAX / class.chunk_bytes().max(1) + 1;
        let low = shape.pack() | class.0;
        Self(u64::from(reciprocal) << 32 | u64::from(low))
    }

    /// The descriptor of the first of a run of `slabs`.
    #[inline(always)]
    pub fn of_run(slabs: u32) -> Self {
        Self(u64::from(slabs) << 32)
    }

    /// The slab's class, if it has one.
    #[inline(always)]
    pub fn class(self) -> Option<Class> {
        (self.0 as u32 != 0).then_some(Class(self.0 as u32 & 127))
    }

    /// The shape of a slab that has a class.
    #[inline(always)]
    pub fn shape(self) -> Shape {
        Shape::unpack(self.0 as u32)
    }

    /// The index of the chunk that starts at `offset` in a slab that has a class.
    #[inline(always)]
    pub fn chunk_index(self, offset: u32) -> u32 {
        (((self.0 >> 32) * u64::from(offset)) >> 32) as u32
    }

    /// The length of the run that starts in this slab, or 0.
    #[inline(always)]
    pub fn run_slabs(self) -> u32 {
        if self.class().is_none() { (self.0 >> 32) as u32 } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::super::class::CLASS_COUNT;
    use super::*;

    #[test]
    fn a_role_change_keeps_the_other_fields() {
        let roles = [Role::Absent, Role::Unused, Role::Run, Role::Chunks(Class(CLASS_COUNT - 1))];
        for (from, to) in roles.into_iter().flat_map(|from| roles.map(|to| (from, to))) {
            let others = u64::from(u32::MAX) | State::SEEN_OCCUPIED | State::LAST_CLASS;
            let before = State::role_change(Role::Absent, from) + others;
            let after = State(before.wrapping_add(State::role_change(from, to)));
            assert_eq!(after.role(), to);
            assert_eq!(after.0 - State::role_change(Role::Absent, to), others);
        }
    }

    #[test]
    fn the_reciprocal_finds_every_chunk_of_every_class() {
        for class in (0..CLASS_COUNT).map(Class) {
            let shape = class.shape(21, 8);
            let descriptor = Descriptor::of_class(class, shape);
            assert_eq!(
                (descriptor.class(), descriptor.shape(), descriptor.run_slabs()),
                (Some(class), shape, 0)
            );
            for index in 0..shape.capacity {
                assert_eq!(descriptor.chunk_index(index * class.chunk_bytes()), index);
            }
        }
    }
}
