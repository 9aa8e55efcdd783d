//! The lanes that entered a call together.
//!
//! Every lane of a group takes part in every collective operation, always under the mask read on
//! entry, and the call ends with [`Group::sync`]. Lanes that left at different times could
//! otherwise come back while their old companions are still inside.

use core::marker::PhantomData;

use crate::platform::Platform;

/// Collective operations. Sets of lanes are bit masks. Only `sync` orders memory.
pub(crate) trait Group: Copy {
    /// The caller's lane.
    fn lane(self) -> u32;
    /// All the lanes.
    fn lanes(self) -> u32;
    /// The lanes that pass `true`.
    fn ballot(self, vote: bool) -> u32;
    /// The value that lane `from` passes.
    fn shuffle(self, value: u32, from: u32) -> u32;
    /// The lanes that pass the same key as the caller.
    fn matching(self, key: usize) -> u32;
    /// Orders every lane's earlier accesses before every lane's later ones.
    fn sync(self);

    /// The 64-bit value that lane `from` passes.
    #[inline(always)]
    fn shuffle_wide(self, value: u64, from: u32) -> u64 {
        let low = self.shuffle(value as u32, from);
        u64::from(self.shuffle((value >> 32) as u32, from)) << 32 | u64::from(low)
    }

    /// Those of `lanes` that come before the caller.
    #[inline(always)]
    fn before(self, lanes: u32) -> u32 {
        lanes & !(u32::MAX << self.lane())
    }

    /// Those of `lanes` that come after the caller.
    #[inline(always)]
    fn after(self, lanes: u32) -> u32 {
        lanes & (u32::MAX - 1) << self.lane()
    }

    /// The caller's position among `lanes`.
    #[inline(always)]
    fn rank(self, lanes: u32) -> u32 {
        self.before(lanes).count_ones()
    }

    /// The caller and those of `lanes` that follow it, up to the next of `leaders`.
    #[inline(always)]
    fn stretch(self, lanes: u32, leaders: u32) -> u32 {
        let later = self.after(lanes & leaders);
        lanes & u32::MAX << self.lane() & later.wrapping_sub(1) & !later
    }

    /// The nearest of `lanes` before the caller, or else the caller.
    #[inline(always)]
    fn previous(self, lanes: u32) -> u32 {
        self.before(lanes).checked_ilog2().unwrap_or(self.lane())
    }
}

/// The lanes that are making a call. The two extremes have types of their own, for which the
/// compiler drops the checks that the lanes are converged, or the collective work altogether.
pub(crate) enum Callers<P> {
    Solo(Solo),
    Partial(PartialWarp<P>),
    Full(Warp<P, AllLanes>),
}

impl<P: Platform> Callers<P> {
    /// Call it once and pass the result on: compilers copy code into the arms of a branch, where
    /// a second reading would give each arm its own mask.
    #[inline(always)]
    pub(crate) fn enter() -> Self {
        let mask = P::active_lanes();
        if mask == u32::MAX {
            Self::Full(Warp { mask: AllLanes, platform: PhantomData })
        } else if mask & mask.wrapping_sub(1) == 0 {
            Self::Solo(Solo)
        } else {
            // The caller's bit is set already. Setting it again hides where the mask came from:
            // given a bare `activemask`, ptxas assumes that the lanes stay converged, and
            // `match.any.sync` can then return lanes from outside the mask.
            Self::Partial(Warp { mask: mask | 1 << P::lane(), platform: PhantomData })
        }
    }
}

/// The mask of a full warp, as a type.
#[derive(Clone, Copy)]
pub(crate) struct AllLanes;

impl From<AllLanes> for u32 {
    #[inline(always)]
    fn from(_: AllLanes) -> Self {
        Self::MAX
    }
}

/// Several lanes of one warp.
#[derive(Clone, Copy)]
pub(crate) struct Warp<P, Mask> {
    mask: Mask,
    platform: PhantomData<P>,
}

pub(crate) type PartialWarp<P> = Warp<P, u32>;

impl<P: Platform> PartialWarp<P> {
    /// As [`Callers::enter`], for code that is not worth a copy for full warps. A lane on its own
    /// gets `None`.
    // The simulator, like a GPU, groups only lanes that are at the same place.
    #[track_caller]
    #[inline(always)]
    pub(crate) fn enter() -> Option<Self> {
        let mask = P::active_lanes();
        let lanes = Self { mask: mask | 1 << P::lane(), platform: PhantomData };
        (mask & mask.wrapping_sub(1) != 0).then_some(lanes)
    }
}

impl<P: Platform, Mask: Copy + Into<u32>> Group for Warp<P, Mask> {
    #[inline(always)]
    fn lane(self) -> u32 {
        P::lane()
    }

    #[inline(always)]
    fn lanes(self) -> u32 {
        self.mask.into()
    }

    #[inline(always)]
    fn ballot(self, vote: bool) -> u32 {
        P::ballot(self.lanes(), vote)
    }

    #[inline(always)]
    fn shuffle(self, value: u32, from: u32) -> u32 {
        P::shuffle(self.lanes(), value, from)
    }

    #[inline(always)]
    fn matching(self, key: usize) -> u32 {
        let peers = P::match_any(self.lanes(), key as u64);
        // SAFETY: the caller matches itself.
        unsafe { core::hint::assert_unchecked(peers != 0) };
        peers
    }

    #[inline(always)]
    fn sync(self) {
        P::sync_lanes(self.lanes());
    }
}

/// A lane on its own.
#[derive(Clone, Copy)]
pub(crate) struct Solo;

impl Group for Solo {
    #[inline(always)]
    fn lane(self) -> u32 {
        0
    }

    #[inline(always)]
    fn lanes(self) -> u32 {
        1
    }

    #[inline(always)]
    fn ballot(self, vote: bool) -> u32 {
        vote.into()
    }

    #[inline(always)]
    fn shuffle(self, value: u32, _from: u32) -> u32 {
        value
    }

    #[inline(always)]
    fn matching(self, _key: usize) -> u32 {
        1
    }

    #[inline(always)]
    fn sync(self) {}
}
