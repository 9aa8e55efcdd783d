//! Why `gather` refused an array of lists.

use warpslab_device::{
    gather::Fault,
    internals::{ElementType, ListShape},
};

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
    description: String,
}

fn and_more(count: u64) -> String {
    if count > 1 { format!(" (the first of {count} bad rows)") } else { String::new() }
}

/// The first bad row, as the kernel and then the host saw it.
pub(super) struct Finding {
    pub row: u64,
    pub fault: Fault,
    pub data: u64,
    pub shape: ListShape,
    pub is_in_heap: bool,
}

impl Finding {
    pub fn into_error(self, wanted: ElementType, count: u64) -> BadLists {
        let Self { row, data, shape, .. } = self;
        let (fault, description) = match self.fault {
            Fault::Failed => (
                ListFault::Incomplete,
                format!(
                    "could not grow beyond {} elements: the heap ran out, or the kernel had none",
                    shape.count()
                ),
            ),
            Fault::WrongType => {
                (ListFault::WrongType, format!("holds {}, not {wanted}", shape.element()))
            }
            Fault::Stale => {
                (ListFault::Stale, "is stale: it has already been gathered or freed".into())
            }
            Fault::NoChunk if self.is_in_heap => (
                ListFault::Stale,
                format!("is stale: its chunk at {data:#x} was freed, or the heap was reset"),
            ),
            Fault::NoChunk if data != 0 => (
                ListFault::OtherHeap,
                format!("is from another heap: its chunk at {data:#x} is not in this one"),
            ),
            Fault::NoChunk | Fault::NotAList => (
                ListFault::NotAList,
                format!("is not a list ({data:#x}, {:#x}): did the kernel write it?", shape.0),
            ),
        };
        BadLists { row, fault, count, description }
    }
}
