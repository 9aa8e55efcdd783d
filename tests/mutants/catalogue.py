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
    Bug("zeroing always skipped", "zero_words < shape.tail_words()", "false"),
    Bug(
        "zeroing comparison reversed",
        "zero_words < shape.tail_words()",
        "zero_words > shape.tail_words()",
    ),
    Bug(
        "zero tail never shrinks",
        "u64::from(shape.tail_words()) + 1",
        "u64::from(shape.tail_words().max(zero_words)) + 1",
    ),
    Bug("zero tail outlives a run", "self.metadata.entry(slab, Entry::ZeroTail).store(0)", "()"),
    Bug("class check removed", "before.serves(class)", "true"),
    Bug("mark on a claimed slab ignored", "claimed.mark() != Mark::NONE", "false"),
    Bug("closed slab joins a run", "marks.is_closed()", "false"),
    Bug("old grant reopens a slab", "state.mark().outdates(exchange)", "false"),
    Bug("lost slab serves its class", "!self.has(Self::LOST)", "true"),
    Bug(
        "any denial taken as ours",
        "(1..=slabs).contains(&current.denied_slabs())",
        "current.denied_slabs() != 0",
    ),
    Bug("excess reservation kept", "kept < wanted", "false"),
    Bug("lost bit taken as won", "seen >> bit & 1 == 0", "true"),
    Bug("part of a run taken as all", "taken != bits", "taken == 0 && slab == first"),
    Bug("part of a run not put back", "self.put_back(first, slab, taken)", "()"),
    Bug("slab kept from the pool", "self.pool().give(slab, 1)", "()"),
    Bug("refusal not withdrawn", "self.withdraw_refusals(slab, refuted)", "()"),
    Bug("epoch not advanced", "self.advance_epoch()", "()"),
    Bug("refusal ignores the epoch", "self.epoch() == refusal & !LOW_FIELD", "true"),
    Bug("refusal confirmed in a new epoch", "self.epoch() == epoch", "true"),
    Bug("slab in transit taken as none", "lack.in_transit = true", "()"),
    Bug("slabs being added taken as none", "!progress.adding()", "true"),
    Bug("host not asked again", "refusal & MAY_GROW == 0", "true"),
    Bug("growth never finished", "self.metadata.finish_growth()", "()"),
]

# Mutants that are expected to survive, each with the reason why the code stays.
EXPLAINED = {
    "announce_as_stranger: fence removed": (
        "It waits until the host has the version, in case of a fault. Loom has no faults."
    ),
    "allocate_slowly: barrier removed": (
        "It orders no data. It makes a warp's fetchers deliver before its other lanes start a"
        " bounded wait, which would otherwise run out more often."
    ),
    "withdraw_refusals: release relaxed #2": (
        "It keeps a later search's setting of a flag after this clearing of it. Loom runs the"
        " read-modify-writes of one word in the order of time, so it cannot swap the two."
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
