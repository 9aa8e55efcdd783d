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
/// | 0 to 20 | count: chunks that are live or reserved, and reservations about to be undone |
/// | 21 to 23 | flags |
/// | 24 to 31 | [`Role`] |
/// | 32 to 39 | the host's [`Mark`], into which no addition carries |
/// | 40 to 63 | cursor: chunks reserved since the slab last became active, and the bit to try next |
///
/// A group that followed a stale hint may add to the count and cursor of any slab at any time,
/// and then undoes that. So the count has room for a full slab and 1.9 million threads, and every
/// change preserves it, except the compare-and-swap that retires a slab with a count of 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State(pub u64);

impl State {
    /// Hint: more tickets will come to the slab, so it keeps its class when it empties.
    pub const ACTIVE: u64 = 1 << 21;
    /// A refusal rests on this slab being full.
    pub const SEEN_FULL: u64 = 1 << 22;
    /// A refusal rests on this slab not being empty.
    pub const SEEN_OCCUPIED: u64 = 1 << 23;

    const ROLE_SHIFT: u32 = 24;
    /// Where the [`Mark`] lies.
    pub const MARK_SHIFT: u32 = 32;
    pub(crate) const LOST: u64 = (Mark::LOST.0 as u64) << Self::MARK_SHIFT;
    pub(crate) const CURSOR_SHIFT: u32 = 40;
    pub(crate) const CURSOR: u64 = u64::MAX << Self::CURSOR_SHIFT;

    /// This slab once it has been retired.
    #[inline(always)]
    pub(crate) fn retired(self) -> Self {
        Self(Self::role_change(Role::Absent, Role::Unused)).with_mark(self.mark())
    }

    /// The host's mark.
    #[inline(always)]
    pub fn mark(self) -> Mark {
        Mark((self.0 >> Self::MARK_SHIFT) as u8)
    }

    /// The same state with another mark.
    #[inline(always)]
    pub fn with_mark(self, mark: Mark) -> Self {
        Self(self.0 & !(0xff << Self::MARK_SHIFT) | u64::from(mark.0) << Self::MARK_SHIFT)
    }

    /// Whether the slab hands out chunks of `class`.
    #[inline(always)]
    pub fn serves(self, class: Class) -> bool {
        self.is(Role::Chunks(class)) & !self.has(Self::LOST)
    }

    /// Whether only a grant can make the slab usable.
    #[inline(always)]
    pub fn needs_grant(self) -> bool {
        self.is(Role::Absent) | self.mark().is_closed()
    }

    /// Whether no chunk lies in the slab, and no thread is about to take one from it.
    #[inline(always)]
    pub fn is_unclaimed(self) -> bool {
        (self.count() == 0) & !self.is(Role::Run)
    }

    /// Whether the slab is empty and its contents may be gone, so that they must not be read.
    #[inline(always)]
    pub fn is_hollow(self) -> bool {
        self.is_unclaimed() & self.has(Self::LOST)
    }

    /// Whether the slab keeps its class when it empties.
    #[inline(always)]
    pub(crate) fn is_on_offer(self) -> bool {
        self.0 & (Self::ACTIVE | Self::LOST) == Self::ACTIVE
    }

    /// What to add to a state to reserve `chunks`: it raises the count and the cursor.
    #[inline(always)]
    pub(crate) fn reservation(chunks: u32) -> u64 {
        u64::from(chunks) << Self::CURSOR_SHIFT | u64::from(chunks)
    }

    /// What to add to a state to change its role and nothing else.
    #[inline(always)]
    pub(crate) fn role_change(from: Role, to: Role) -> u64 {
        u64::from(to.code()).wrapping_sub(from.code().into()) << Self::ROLE_SHIFT
    }

    /// The count.
    #[inline(always)]
    pub fn count(self) -> u32 {
        self.0 as u32 & (Self::ACTIVE as u32 - 1)
    }

    /// The cursor, as a signed number to be added with wrapping.
    #[inline(always)]
    pub fn cursor(self) -> u64 {
        (self.0 as i64 >> Self::CURSOR_SHIFT) as u64
    }

    #[inline(always)]
    pub(crate) fn without_cursor(self) -> Self {
        Self(self.0 & !Self::CURSOR)
    }

    /// Whether `chunks` more make a slab's worth of reservations since the slab became active.
    #[inline(always)]
    pub(crate) fn completes_batch(self, chunks: u32, shape: Shape) -> bool {
        (self.cursor() as i32).wrapping_add_unsigned(chunks) >= shape.capacity as i32
    }

    /// The cursor, if it and the next `chunks` stand for chunks of the slab.
    #[inline(always)]
    pub(crate) fn next_bits(self, chunks: u32, shape: Shape) -> Option<u32> {
        let cursor = self.cursor() as u32;
        (cursor.saturating_add(chunks) <= shape.capacity).then_some(cursor)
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

    /// Whether taking `chunks` off the count refutes a flag, or leaves an inactive slab
    /// empty or newly roomy.
    #[inline(always)]
    pub(crate) fn drop_matters(self, chunks: u32, shape: Shape) -> bool {
        let after = self.less(chunks);
        let roomy = shape.roomy_count();
        let newly_roomy = (after.count() <= roomy) & (self.count() > roomy);
        let unoffered_room = !self.is_on_offer() & ((after.count() == 0) | newly_roomy);
        unoffered_room | (after.refuted_flags(shape.capacity) != 0)
    }

    /// Whether the role is `role`.
    #[inline(always)]
    pub fn is(self, role: Role) -> bool {
        self.0 as u32 >> Self::ROLE_SHIFT == role.code()
    }

    /// The role.
    #[inline(always)]
    pub fn role(self) -> Role {
        match self.0 as u32 >> Self::ROLE_SHIFT {
            0 => Role::Absent,
            1 => Role::Unused,
            2 => Role::Run,
            code => Role::Chunks(Class(code - 3)),
        }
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
            let before = State::role_change(Role::Absent, from)
                + State::reservation(2_000_000)
                + State::SEEN_OCCUPIED;
            let before = State(before).with_mark(Mark::closed_after(63)).0;
            let after = State(before.wrapping_add(State::role_change(from, to)));
            assert_eq!((after.role(), after.count(), after.cursor()), (to, 2_000_000, 2_000_000));
            assert_eq!(after.mark(), Mark(0xff));
            assert!(after.is(to) && after.has(State::SEEN_OCCUPIED));
            assert!(!after.has(State::ACTIVE | State::SEEN_FULL));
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
