//! Operations on arrays that the kernel allocates. Each thread has one row of each array.

use super::{Array, LinkedHeap, Workload, kernel_entry};

/// Rows are arrays of the addresses of chunks.
#[derive(Clone, Copy)]
#[repr(C, u64)]
pub enum Operation {
    /// Gives new rows of this value.
    Fill(f64),
    /// Gives new rows of sums.
    Add(Array<u64>, Array<u64>),
    /// Gives new rows of products.
    Multiply(Array<u64>, Array<u64>),
    /// Gives the bits of each row's total, and allocates nothing.
    Reduce(Array<u64>),
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Elementwise {
    pub heap: u64,
    pub columns: u64,
    pub operation: Operation,
    /// One for each thread. A row is 0 if the heap had no room.
    pub results: Array<u64>,
}

kernel_entry!(warpslab_elementwise, Elementwise);

impl Workload for Elementwise {
    unsafe fn run(&self, thread: u64) {
        let columns = 0..self.columns as usize;
        // SAFETY: the host passes live rows of `columns` values, and the thread has its own.
        unsafe {
            let at = |rows: Array<u64>, column| *(rows.get(thread) as *const f64).add(column);
            let value = |column| match self.operation {
                Operation::Fill(value) => value,
                Operation::Add(left, right) => at(left, column) + at(right, column),
                Operation::Multiply(left, right) => at(left, column) * at(right, column),
                Operation::Reduce(rows) => at(rows, column),
            };
            if let Operation::Reduce(_) = self.operation {
                return self.results.set(thread, columns.map(value).sum::<f64>().to_bits());
            }
            let bytes = columns.len() * size_of::<f64>();
            let row = LinkedHeap::from_raw(self.heap).malloc(bytes).cast::<f64>();
            if !row.is_null() {
                columns.for_each(|column| row.add(column).write(value(column)));
            }
            self.results.set(thread, row as u64);
        }
    }
}
