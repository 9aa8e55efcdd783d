"""The bugs to plant, and the ones that no test can be expected to catch."""

from typing import NamedTuple


class Bug(NamedTuple):
    """Replaces an expression. Each place where it occurs is a mutant of its own."""

    name: str
    pattern: str
    replacement: str


# These patterns find every ordering in the allocator, also those added later.
ORDERINGS = [
    Bug("acquire relaxed", r"\b(Ordering::)?Acquire\b", "core::sync::atomic::Ordering::Relaxed"),
    Bug("release relaxed", r"\b(Ordering::)?Release\b", "core::sync::atomic::Ordering::Relaxed"),
    Bug("fence removed", r"\b\w+::(\w+_fence|flush_to_host)\(\)", "()"),
    Bug("barrier removed", r"\b\w+\.sync\(\)", "()"),
]

# Here the pattern is literal source text, in which only white space may differ.
LOGIC = [
    Bug("no tag increment", "(self.0 >> INDEX_BITS) + 1", "self.0 >> INDEX_BITS"),
    Bug("zeroing always skipped", "shape.bitmap_lies_within(self.shape(last))", "true"),
    Bug(
        "zeroing comparison reversed",
        "self.capacity <= other.capacity",
        "self.capacity >= other.capacity",
    ),
    Bug(
        "last class outlives a run",
        "self.metadata.state(slab).clear_bits(State::LAST_CLASS, Relaxed)",
        "0",
    ),
    Bug("polarity not flipped", "!self.0 & Self::POLARITY", "self.0 & Self::POLARITY"),
    Bug("class check removed", "before.serves(class)", "true"),
    Bug("closed slab filled", "!is_covered && !before.mark().is_closed()", "!is_covered"),
    Bug("closed slab leased", "group.ballot(is_closed) == 0", "true"),
    Bug("recall ignored", "self.has_chunks() & !self.is_recalled()", "self.has_chunks()"),
    Bug("lost bitmap written", "!State(self.state().add(0, Relaxed)).is_marked()", "true"),
    Bug(
        "revoked chunks not freed",
        "self.metadata.bitmap(self.index, shape).free_unused(indices)",
        "()",
    ),
    Bug("leases not revoked", "self.revoke_all(class, depth)", "()"),
    Bug("slot not registered", "self.register()", "()"),
    Bug("waiting not bounded", "slot.bound_waiting(ticket)", "()"),
    Bug("other rows ignored", "offer.lends()", "false"),
    Bug("closed gate entered", "!metadata.gate().enter()", "!metadata.gate().enter() && false"),
    Bug("roomy slab not listed", "self.list(class, shape)", "()"),
    Bug("closed slab joins a run", "marks.is_closed()", "false"),
    Bug("old grant reopens a slab", "state.mark().outdates(exchange)", "false"),
    Bug(
        "any denial taken as ours",
        "(1..=slabs).contains(&current.denied_slabs())",
        "current.denied_slabs() != 0",
    ),
    Bug("excess reservation kept", "kept < wanted", "false"),
    Bug("lost bit taken as won", "(before >> bit & 1 != 0) != polarity", "true"),
    Bug("part of a run taken as all", "taken != bits", "taken == 0 && slab == first"),
    Bug("part of a run not put back", "self.put_back(first, slab, taken)", "()"),
    Bug("slab kept from the pool", "self.pool().give(Held::won(slab, 1))", "()"),
    Bug("refusal not withdrawn", "refuted != 0", "false"),
    Bug("epoch not advanced", "self.metadata.epoch().advance()", "()"),
    Bug(
        "refusal ignores the epoch", "self.metadata.epoch().read() == refusal & !LOW_FIELD", "true"
    ),
    Bug("refusal confirmed in a new epoch", "self.metadata.epoch().read() == epoch", "true"),
    Bug("slab in transit taken as none", "lack.in_transit = true", "()"),
    Bug("slabs being added taken as none", "!progress.adding()", "true"),
    Bug("host not asked again", "refusal & MAY_GROW == 0", "true"),
    Bug(
        "borrowed chunk misaligned",
        "class.chunk_bytes().trailing_zeros() < size.trailing_zeros()",
        "false",
    ),
    Bug("growth never finished", "self.metadata.finish_growth()", "()"),
]

KEEPERS_MEET = (
    "It shows one search the room that another has just revoked. In the models, setting the flags"
    " reads the newest state anyway, since loom runs read-modify-writes in the order of time."
)

# Mutants that are expected to survive, each with the reason why the code stays.
EXPLAINED = {
    "announce_as_stranger: fence removed": (
        "It waits until the host has the version, in case of a fault. Loom has no faults."
    ),
    "act_on: barrier removed #2": (
        "It orders no data. It makes a warp's fetchers leave the gate before its other lanes"
        " search, which would otherwise wait for them."
    ),
    "withdraw: release relaxed": (
        "It keeps a later search's setting of a flag after this clearing of it. Loom runs the"
        " read-modify-writes of one word in the order of time, so it cannot swap the two."
    ),
    "fill_bitmaps: barrier removed": (
        "It passes on the host's commit of a slab that a grant reopened in the group's hands. That"
        " takes two lanes, the host and a thread that takes up the grant: one more than a race has."
    ),
    "try_open: release relaxed": (
        "A search that missed the opener's change of the epoch would store a refusal under the old"
        " one, which is void. The release spares it that."
    ),
    "drain: fence removed": KEEPERS_MEET,
    "drain: acquire relaxed #2": KEEPERS_MEET,
    "drain: release relaxed": KEEPERS_MEET,
    "take: release relaxed": KEEPERS_MEET,
    "take: fence removed": (
        "A drain has acquired the gate, which orders the same. Only the tidying of further slots"
        " needs it, and no model has enough waiters to use one."
    ),
    "remove: acquire relaxed": (
        "It matters only where the remover then loads the state instead of adding to it, and gets"
        " a stale value twice. No model reaches that, and the cost is a hint."
    ),
    "load_from_host: acquire relaxed": (
        "The fence in give_added acquires the grant as well, for every slab but one that is"
        " reopened in a third thread's hands. No model shows that apart from the other orderings."
    ),
    "give_added: fence removed": (
        "It orders a closed slab's retirement before its next opening by a third thread. In the"
        " models the gate orders the two as well."
    ),
    "remove_slabs: epoch not advanced": (
        "A precaution for a heap at rest. In the models, a refusal that growth could cure asks the"
        " host again anyway."
    ),
    "confirm_refusal: fence removed": (
        "It keeps the second reading of the epoch after the search's loads. Loom never performs a"
        " load early, and a refusal stored under an old epoch is void anyway."
    ),
    "flush_to_host: release relaxed": "This is the CPU's fence. The models use loom's instead.",
    "write: fence removed #2": (
        "It waits until the host has the record, in case of a fault. Loom has no faults."
    ),
}
