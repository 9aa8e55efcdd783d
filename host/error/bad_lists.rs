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
