//! Why `gather` refused an array of lists.

use warpslab_device::{
    gather::Fault,
    internals::{ElementType, ListShape},
};

use crate::error::{BadLists, ListFault};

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
