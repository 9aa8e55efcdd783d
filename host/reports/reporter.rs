//! The type that makes every report.

use crate::heap::Storage;

/// Reads a heap and explains it. Each kind of report adds its methods in a file of its own.
pub(crate) struct Reporter<'heap> {
    pub(super) heap: &'heap Storage,
}

impl<'heap> Reporter<'heap> {
    pub fn of(heap: &'heap Storage) -> Self {
        Self { heap }
    }
}
