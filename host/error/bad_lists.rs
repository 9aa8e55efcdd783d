//! Lists that `gather` refuses.

/// What is wrong with a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListFault {
    /// It could not grow, so elements are missing.
    Incomplete,
    /// Its elements are not of the type that was asked for.
    WrongType,
    /// It has been gathered, or its chunk has been freed.
    ///
    /// That is not always detected:
    ///
    /// | The list | Is refused |
    /// |---|---|
    /// | Is in an array that was gathered or freed | Always |
    /// | Is from before a reset | Until its memory is in use again |
    /// | Is a copy of a gathered list | Until its memory is written again, if it holds at least 8 bytes of numbers or text. Beyond 65,536 rows, one such list in 1024 is examined. A checked heap examines every list. |
    /// | Shares its memory with another row | Never, though a checked heap reports the second free |
    Stale,
    /// Its chunk is not in this heap.
    OtherHeap,
    /// Its bytes are not those of a list.
    NotAList,
}

/// Lists that cannot be gathered. None of the array's lists has been changed, and
/// [`Heap::free_lists`](crate::Heap::free_lists) frees them.
#[derive(Clone, Debug, thiserror::Error)]
#[error("row {row} {description}{}", and_more(*count))]
#[non_exhaustive]
pub struct BadLists {
    /// The first such row.
    pub row: u64,
    /// What is wrong with that one.
    pub fault: ListFault,
    /// How many such rows there are.
    pub count: u64,
    pub(crate) description: String,
}

fn and_more(count: u64) -> String {
    if count > 1 { format!(" (the first of {count} bad rows)") } else { String::new() }
}
