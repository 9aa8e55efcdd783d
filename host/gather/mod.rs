//! Turning the lists that kernels built into one column. The device crate's `gather` has the passes.

mod column;
mod launcher;
mod refusal;

use std::{
    marker::PhantomData,
    sync::{Arc, Mutex, PoisonError},
};

use warpslab_device::{
    List,
    gather::{Flatten, Lists, Locate, Measure, Release, SPAN_BYTES, Scan, Summary, Tiles, Words},
    internals::{ElementType, ListShape},
};

pub use self::column::Column;
use self::{launcher::Launcher, refusal::Finding};
use crate::{
    driver::{Stream, event::Event},
    error::{Error, Result},
    heap::{Storage, note_launch},
    reports::Reporter,
};

pub(crate) const LIST_BYTES: u64 = size_of::<List<u8>>() as u64;
/// No device holds as many lists.
const TOO_MANY_ROWS: u64 = 1 << 40;

/// A heap's kernels and its pool for columns, once it has needed them.
#[derive(Debug, Default)]
pub(crate) struct Gatherer(Mutex<Option<Arc<Launcher>>>);

impl Gatherer {
    /// Gives the memory of dropped columns back to the driver.
    pub fn trim(&self) -> Result<()> {
        let launcher = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        launcher.as_ref().map_or(Ok(()), |launcher| launcher.pool.trim())
    }

    /// [`Heap::free_lists`](crate::Heap::free_lists).
    ///
    /// # Safety
    /// As there.
    pub unsafe fn free_lists(
        &self,
        heap: &Storage,
        stream: &Stream,
        lists: u64,
        rows: usize,
    ) -> Result<()> {
        let lists = lists_at(heap, stream, lists, rows as u64)?;
        // SAFETY: passed on to the caller.
        unsafe { self.launcher(heap)?.run(stream, Release { lists, all_are_sound: 0 }) }
    }

    /// # Safety
    /// As for [`Heap::gather_raw`](crate::Heap::gather_raw), and the result is read as `element` only.
    pub unsafe fn gather<T>(
        &self,
        heap: &Storage,
        stream: &Stream,
        lists: u64,
        rows: u64,
        element: ElementType,
    ) -> Result<Column<T>> {
        let lists = lists_at(heap, stream, lists, rows)?;
        if stream.is_capturing()? {
            let message = "a graph cannot capture gather, which waits to learn the column's size";
            return Err(Error::InvalidArgument(message.into()));
        }
        // SAFETY: passed on to the caller.
        let column =
            stream.beside_captures(|| unsafe { self.run_passes(heap, stream, lists, element) });
        column.map_err(|error| Reporter::of(heap).explain(error))
    }

    /// # Safety
    /// As for [`Self::gather`].
    unsafe fn run_passes<T>(
        &self,
        heap: &Storage,
        stream: &Stream,
        lists: Lists,
        element: ElementType,
    ) -> Result<Column<T>> {
        note_launch();
        // First, so that no other call is in the driver while a kernel waits for the heap to grow.
        stream.synchronize()?;
        let launcher = self.launcher(heap)?;
        let allocate = |bytes, what| launcher.pool.allocate(stream, bytes, what);

        let sum_bytes = 8 * Tiles::sum_words(lists.rows);
        let mut sums = allocate(sum_bytes, "the sums of the lists")?;
        let tiles = Tiles::new(lists, Words(sums.address()));
        // SAFETY: the sums are new, long enough, and used on this stream only.
        let summary = unsafe {
            stream.zero_async(sums.address(), sum_bytes as usize)?;
            launcher.run(stream, Measure { tiles, element })?;
            stream.read_words(sums.address(), tiles.summary_words())?
        };
        let summary = Summary(&summary);
        if let Some((row, fault)) = summary.first_fault() {
            // SAFETY: the row is one of the caller's.
            let words = unsafe { stream.read_words(lists.words.0 + row * LIST_BYTES, 2) }?;
            let (data, shape) = (words[0], ListShape(words[1]));
            let finding = Finding { row, fault, data, shape, is_in_heap: heap.contains(data) };
            return Err(finding.into_error(element, summary.faults()).into());
        }

        let offsets = allocate(8 * (lists.rows + 1), "the column's offsets")?;
        // SAFETY: the offsets are new and long enough. It runs while the host goes on allocating.
        unsafe { launcher.run(stream, Scan { tiles, offsets: Words(offsets.address()) }) }?;
        let value_bytes = summary.values() * element.bytes();
        let values = allocate(value_bytes.next_multiple_of(16), "the column")?;
        let mut first_rows = allocate(8 * (value_bytes / SPAN_BYTES + 2), "the column's index")?;
        let flatten = Flatten {
            lists,
            offsets: Words(offsets.address()),
            element_bytes: element.bytes(),
            first_rows: Words(first_rows.address()),
            values: values.address(),
            value_bytes,
        };
        // SAFETY: every list is sound, and the arrays are long enough and used on this stream only.
        unsafe {
            if value_bytes > 0 {
                launcher.run(stream, Locate(flatten))?;
                launcher.run(stream, flatten)?;
            }
            launcher.run(stream, Release { lists, all_are_sound: 1 })?;
            sums.free_after(stream)?;
            first_rows.free_after(stream)?;
        }
        Ok(Column {
            device: heap.device().clone(),
            offsets,
            values,
            rows: lists.rows as usize,
            value_count: summary.values() as usize,
            written: Event::after(stream)?,
            element: PhantomData,
        })
    }

    fn launcher(&self, heap: &Storage) -> Result<Arc<Launcher>> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match &*kept {
            Some(launcher) => Ok(launcher.clone()),
            None => Ok(kept.insert(Arc::new(Launcher::new(heap.device())?)).clone()),
        }
    }
}

fn lists_at(heap: &Storage, stream: &Stream, address: u64, rows: u64) -> Result<Lists> {
    heap.device().expect_same(stream.device(), "the heap and the stream")?;
    let problem = if rows >= TOO_MANY_ROWS {
        format!("no array holds {rows} lists")
    } else if rows > 0 && (address == 0 || !address.is_multiple_of(8)) {
        format!("the lists are at {address:#x}, which is null or not aligned to 8 bytes")
    } else if rows > 0 && !heap.device().reaches(address, rows * LIST_BYTES)? {
        format!("the {rows} lists at {address:#x} are not in the memory of {}", heap.device())
    } else {
        return Ok(Lists { heap: heap.handle(), words: Words(address), rows });
    };
    Err(Error::InvalidArgument(problem))
}
