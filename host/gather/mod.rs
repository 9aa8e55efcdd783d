//! Turning the lists that kernels built into one column. The device crate's `gather` has the passes.

mod column;
mod launcher;
mod refusal;

use std::{
    marker::PhantomData,
    sync::{Arc, Mutex, PoisonError},
};

use warpslab_device::{
    Element, List,
    gather::{Flatten, Lists, Locate, Measure, Release, SPAN_BYTES, Scan, Summary, Tiles, Words},
    internals::{ElementType, ListShape},
};

pub use self::column::Column;
use self::{launcher::Launcher, refusal::Finding};
use crate::{
    driver::{Stream, event::Event},
    error::{Error, Result},
    heap::{Heap, note_launch},
    memory::DeviceBuffer,
};

const LIST_BYTES: u64 = size_of::<List<u8>>() as u64;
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
}

impl Heap {
    /// Copies the lists into one column, frees their chunks, and leaves the lists stale.
    ///
    /// It follows the stream's earlier work and waits for it, to learn the column's size. It returns
    /// with the copy queued. The heap's first call also loads the kernels, which waits for the whole
    /// GPU: gather no rows to have that done earlier.
    ///
    /// After [`Error::BadLists`] or [`Error::OutOfMemory`], the lists are as they were.
    ///
    /// # Safety
    /// Until the copy has run, the array stays alive and nothing else uses it or its chunks. A list's
    /// address is a chunk's start, and its elements are written. No two lists share a chunk, and none
    /// has had its chunk freed by way of a copy, or a reset: an ordinary heap does not always notice.
    pub unsafe fn gather<T: Element + 'static>(
        &self,
        stream: &Stream,
        lists: &DeviceBuffer<List<T>>,
    ) -> Result<Column<T>> {
        self.device().expect_same(lists.device(), "the heap and the lists")?;
        // SAFETY: passed on to the caller.
        unsafe { self.gather_raw(stream, lists.address(), (lists.bytes() / LIST_BYTES) as usize) }
    }

    /// As [`Self::gather`], for an array that another library allocated.
    ///
    /// # Safety
    /// As there, and the heap's device has `rows` lists at the address.
    pub unsafe fn gather_raw<T: Element>(
        &self,
        stream: &Stream,
        lists: u64,
        rows: usize,
    ) -> Result<Column<T>> {
        // SAFETY: passed on to the caller.
        unsafe { self.gather_as(stream, lists, rows as u64, ElementType::of::<T>()) }
    }

    /// Queues the freeing of the chunks of `rows` lists at an address, as after a failed
    /// [`Self::gather`], and leaves the lists stale. It passes over those that are not this heap's.
    ///
    /// # Safety
    /// As for [`Self::gather_raw`].
    pub unsafe fn free_lists(&self, stream: &Stream, lists: u64, rows: usize) -> Result<()> {
        let lists = self.lists_at(stream, lists, rows as u64)?;
        // SAFETY: passed on to the caller.
        unsafe { self.launcher()?.run(stream, Release { lists, all_are_sound: 0 }) }
    }

    /// # Safety
    /// As for [`Self::gather_raw`], and the result is read as `element` only.
    pub(crate) unsafe fn gather_as<T>(
        &self,
        stream: &Stream,
        lists: u64,
        rows: u64,
        element: ElementType,
    ) -> Result<Column<T>> {
        let lists = self.lists_at(stream, lists, rows)?;
        if stream.is_capturing()? {
            let message = "a graph cannot capture gather, which waits to learn the column's size";
            return Err(Error::InvalidArgument(message.into()));
        }
        // SAFETY: passed on to the caller.
        let column = stream.beside_captures(|| unsafe { self.run_passes(stream, lists, element) });
        column.map_err(|error| self.explain(error))
    }

    /// # Safety
    /// As for [`Self::gather_as`].
    unsafe fn run_passes<T>(
        &self,
        stream: &Stream,
        lists: Lists,
        element: ElementType,
    ) -> Result<Column<T>> {
        note_launch();
        // First, so that no other call is in the driver while a kernel waits for the heap to grow.
        stream.synchronize()?;
        let launcher = self.launcher()?;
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
            let finding = Finding { row, fault, data, shape, is_in_heap: self.contains(data) };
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
            device: self.device().clone(),
            offsets,
            values,
            rows: lists.rows as usize,
            value_count: summary.values() as usize,
            written: Event::after(stream)?,
            element: PhantomData,
        })
    }

    fn lists_at(&self, stream: &Stream, address: u64, rows: u64) -> Result<Lists> {
        self.device().expect_same(stream.device(), "the heap and the stream")?;
        let problem = if rows >= TOO_MANY_ROWS {
            format!("no array holds {rows} lists")
        } else if rows > 0 && (address == 0 || !address.is_multiple_of(8)) {
            format!("the lists are at {address:#x}, which is null or not aligned to 8 bytes")
        } else if rows > 0 && !self.device().reaches(address, rows * LIST_BYTES)? {
            format!("the {rows} lists at {address:#x} are not in the memory of {}", self.device())
        } else {
            return Ok(Lists { heap: self.handle(), words: Words(address), rows });
        };
        Err(Error::InvalidArgument(problem))
    }

    fn launcher(&self) -> Result<Arc<Launcher>> {
        let mut kept = self.gatherer().0.lock().unwrap_or_else(PoisonError::into_inner);
        match &*kept {
            Some(launcher) => Ok(launcher.clone()),
            None => Ok(kept.insert(Arc::new(Launcher::new(self.device())?)).clone()),
        }
    }
}
