//! Asking the host for more slabs while a kernel runs.
//!
//! The host cannot update the device's words atomically, so the two talk through a mailbox in
//! host memory, in numbered exchanges that start at 1:
//!
//! 1. Groups that found no room write a [`Request`] for the next exchange, and wait.
//! 2. The host sees a request whose exchange it has not answered. It commits those slabs, and then
//!    writes a [`Grant`] with release ordering. It may grant more than was asked, or fewer, in which
//!    case the groups ask again. A grant of none is a denial, which holds for the groups that need
//!    as many slabs as the request that it answers.
//! 3. One group wins the compare-and-swap on [`Progress`] and adds the slabs to the pool. Until
//!    then the grant must stay in the mailbox, even from one launch to the next.
//!
//! Every look at the mailbox crosses the bus, and thousands of groups may wait. So the nth to arrive
//! looks only on every nth turn, and otherwise watches [`Progress`].
//!
//! The wait is the one place where a request depends on another party, and it is bounded. Once it
//! has run out, later requests do not wait until the host has answered.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Metadata;
use crate::layout::log::Cause;
use crate::layout::metadata::Control;
use crate::platform::Platform;

/// The byte offsets in the mailbox of a [`Request`] for one slab, of one for more, and of a wish. Only
/// the device writes them. They lie apart so that requests which cannot be met crowd out no small one.
pub const REQUEST_OFFSETS: [usize; 3] = [0, 16, WISH_OFFSET];
/// A wish is a request for slabs that would only make the heap faster.
pub const WISH_OFFSET: usize = 24;
/// The byte offset in the mailbox of the [`Grant`], which only the host writes.
pub const GRANT_OFFSET: usize = 8;

/// Even the last waiter looks at the mailbox every 25 ms, in case those before it have stalled.
const LAST_PLACE: u64 = 1000;

const SLAB_BITS: u32 = 20;
const SLAB_MASK: u32 = (1 << SLAB_BITS) - 1;
/// In all three words, the top 24 bits number the exchange, and wrap.
const EXCHANGE_SHIFT: u32 = 2 * SLAB_BITS;

/// The consecutive slabs that the last group to ask needs, in the form of the grant that it wants.
/// Some of them may have memory already.
pub type Request = Grant;

/// The exchange in the top 24 bits, then the first slab and the number of slabs in 20 bits each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant(pub u64);

impl Grant {
    /// The answer to `exchange`: `count` slabs from `first`.
    pub fn new(exchange: u32, first: u32, count: u32) -> Self {
        Self(
            u64::from(exchange) << EXCHANGE_SHIFT
                | u64::from(first) << SLAB_BITS
                | u64::from(count),
        )
    }

    /// The answer to `exchange` that there is no memory for `count` slabs.
    pub fn denial(exchange: u32, count: u32) -> Self {
        Self::new(exchange, count, 0)
    }

    /// The answer to a wish that the host will not meet, which holds for no request.
    pub fn denial_of_wish(exchange: u32) -> Self {
        Self::denial(exchange, SLAB_MASK)
    }

    /// The exchange that this grant answers.
    pub fn exchange(self) -> u32 {
        (self.0 >> EXCHANGE_SHIFT) as u32
    }

    /// The first slab.
    pub fn first(self) -> u32 {
        (self.0 >> SLAB_BITS) as u32 & SLAB_MASK
    }

    /// The number of slabs.
    pub fn count(self) -> u32 {
        self.0 as u32 & SLAB_MASK
    }
}

/// The [`Control::Growth`] word.
///
/// | Bits | Field |
/// |---|---|
/// | 0 and 1 | flags |
/// | 2 to 19 | how many grants, of any exchange, are still being added |
/// | 20 to 39 | the slabs that the last exchange denied, or 0 |
/// | 40 to 63 | the last exchange taken up |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress(pub u64);

impl Progress {
    /// That exchange's slabs are still being added.
    const ADDING: u64 = 1;
    /// A wait for the next exchange ran out.
    const UNANSWERED: u64 = 2;
    const ADDER: u64 = 4;
    const ADDERS: u64 = SLAB_MASK as u64 & !(Self::ADDER - 1);

    /// The progress once `exchange` has been taken up.
    pub fn after(exchange: u32) -> Self {
        Self(u64::from(exchange) << EXCHANGE_SHIFT)
    }

    /// The last exchange taken up.
    pub fn exchange(self) -> u32 {
        (self.0 >> EXCHANGE_SHIFT) as u32
    }

    /// Whether the host has let a wait run out, and not answered since.
    pub fn unanswered(self) -> bool {
        self.0 & Self::UNANSWERED != 0
    }

    /// Whether some group, maybe a stalled one, has yet to add the slabs of a grant. The host must
    /// not close slabs meanwhile, since that group could reopen them.
    pub fn has_adders(self) -> bool {
        self.0 & Self::ADDERS != 0
    }

    fn denied_slabs(self) -> u32 {
        (self.0 >> SLAB_BITS) as u32 & SLAB_MASK
    }

    /// The progress of the group that takes up `grant`.
    fn taking_up(self, grant: Grant) -> Self {
        let outcome = match grant.count() {
            0 => u64::from(grant.first()) << SLAB_BITS,
            _ => Self::ADDING + Self::ADDER,
        };
        Self(Self::after(grant.exchange()).0 + (self.0 & Self::ADDERS) + outcome)
    }

    /// Whether the host granted the last request.
    pub(crate) fn was_met(self) -> bool {
        (self.denied_slabs() == 0) & !self.unanswered()
    }

    pub(crate) fn adding(self) -> bool {
        self.0 & Self::ADDING != 0
    }

    /// Whether slabs have reached the pool that were not there at `earlier`, and none is on its way.
    pub(crate) fn grew_since(self, earlier: Self) -> bool {
        !self.adding()
            && self.denied_slabs() == 0
            && (self.exchange() != earlier.exchange() || earlier.adding())
    }
}

/// How a request for growth ended.
pub(crate) enum GrowthOutcome {
    /// The heap cannot grow now.
    Impossible(Cause),
    /// Another group took up a grant, or the host denied something else.
    ByAnother,
    /// The caller must add this grant's slabs, and then call [`Metadata::finish_growth`].
    Granted(Grant),
}

impl<P: Platform> Metadata<P> {
    /// Read this before a search for room, to tell later whether the heap has grown since.
    #[inline(always)]
    pub(crate) fn growth_progress(self) -> Progress {
        // Acquire: pairs with the release in `finish_growth`, so that the search sees the slabs.
        Progress(self.control(Control::Growth).load(Acquire))
    }

    /// Asks for `slabs` consecutive slabs from `first`, having found none since reading `seen`.
    #[inline(never)]
    pub(crate) fn request_growth(
        self,
        seen: Progress,
        first: u32,
        slabs: u32,
        is_wish: bool,
    ) -> GrowthOutcome {
        // Relaxed: two constants.
        let wait = self.control(Control::GrowthWait).load(Relaxed);
        let mailbox = self.control(Control::Mailbox).load(Relaxed) as usize;
        if wait == 0 {
            return GrowthOutcome::Impossible(Cause::HostSilent);
        }
        let (progress, waiters) = (self.control(Control::Growth), self.control(Control::Waiters));
        let request = Request::new(seen.exchange() + 1, first, slabs);
        let start = P::now();
        let (mut attempt, mut place, mut idle_turns) = (0, None, 0);
        loop {
            // Relaxed, here and in the swaps: they only elect; slabs pass through the pool.
            let current = Progress(progress.load(Relaxed));
            if current.exchange() != seen.exchange() {
                // The answer after a timeout may be from long ago.
                let is_denied = (1..=slabs).contains(&current.denied_slabs()) && !seen.unanswered();
                return if is_denied {
                    GrowthOutcome::Impossible(Cause::DeviceFull)
                } else {
                    GrowthOutcome::ByAnother
                };
            }
            // Relaxed: a hint.
            let place = *place.get_or_insert_with(|| waiters.add(1, Relaxed).min(LAST_PLACE));
            if idle_turns < place && !current.unanswered() {
                idle_turns += 1;
            } else {
                idle_turns = 0;
                // SAFETY: a heap that grows has a mailbox, which lives as long as the heap.
                // The acquire pairs with the host's release of the grant, after it has mapped the slabs.
                let grant = Grant(unsafe { P::load_from_host(mailbox + GRANT_OFFSET) });
                if grant.exchange() == request.exchange() {
                    waiters.lower_to(0);
                    let taken = current.taking_up(grant);
                    if progress.compare_and_swap(current.0, taken.0, Relaxed).is_ok()
                        && grant.count() != 0
                    {
                        return GrowthOutcome::Granted(grant);
                    }
                    continue;
                }
                let [one, more, wish] = REQUEST_OFFSETS;
                let offset = if is_wish {
                    wish
                } else if slabs == 1 {
                    one
                } else {
                    more
                };
                // Written at every look, since a late request for the last exchange may replace it.
                // SAFETY: as for the load.
                unsafe { P::store_to_host(mailbox + offset, request.0) };
            }
            if current.unanswered() {
                return GrowthOutcome::Impossible(Cause::HostSilent);
            }
            if P::now().wrapping_sub(start) > wait {
                // If this fails, the next turn sees what changed.
                let _ =
                    progress.compare_and_swap(current.0, current.0 | Progress::UNANSWERED, Relaxed);
            }
            // From 4 to 25 microseconds on a GPU.
            P::pause(64 + attempt);
            attempt = (attempt + 4).min(96);
        }
    }

    /// Announces that a grant's slabs are in the pool.
    #[inline(always)]
    pub(crate) fn finish_growth(self) {
        // Release: pairs with the acquire in `growth_progress`.
        self.control(Control::Growth).clear_bits(Progress::ADDING, Release);
        // Relaxed: it follows the release above on the same word, which is all that the host reads.
        self.control(Control::Growth).sub(Progress::ADDER, Relaxed);
    }
}
