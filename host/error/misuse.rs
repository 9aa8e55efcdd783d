//! A wrong free or write, as a checked heap reports it.

use std::fmt;

use serde::Serialize;
use warpslab_device::internals::log::{self, Caller};

use super::thread::Thread;

/// One wrong free or write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Misuse {
    /// What was done.
    pub kind: MisuseKind,
    /// The pointer that was freed, or the first byte that was found changed.
    pub address: u64,
    /// The chunk that the address belongs to, as its owner got it, if that is known.
    pub chunk: Option<u64>,
    /// The size that the chunk was requested with, if that is known.
    pub size: Option<u64>,
    /// The thread that made a wrong free. Writes are found afterwards, so for those it is the last
    /// to allocate or free the chunk, unless the write destroyed that record.
    pub thread: Option<Thread>,
}

/// What a checked heap catches. A `realloc` counts as a free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MisuseKind {
    /// A free of memory of the heap that is not allocated.
    DoubleFree,
    /// A free of a pointer from outside the heap.
    ForeignPointer,
    /// A free of a pointer into the heap at which no chunk starts.
    InteriorPointer,
    /// A write past a chunk's requested size.
    Overflow,
    /// A write to a chunk that was freed.
    WriteAfterFree,
    /// A write just below a chunk.
    Underflow,
}

impl Misuse {
    pub(crate) fn of_record(record: [u64; log::MISUSE_WORDS]) -> Option<Self> {
        let [code, address, chunk, size, block, thread] = record;
        let kinds = [
            (log::MisuseCode::DoubleFree, MisuseKind::DoubleFree),
            (log::MisuseCode::ForeignPointer, MisuseKind::ForeignPointer),
            (log::MisuseCode::InteriorPointer, MisuseKind::InteriorPointer),
            (log::MisuseCode::Overflow, MisuseKind::Overflow),
            (log::MisuseCode::WriteAfterFree, MisuseKind::WriteAfterFree),
            (log::MisuseCode::Underflow, MisuseKind::Underflow),
        ];
        let (_, kind) = kinds.into_iter().find(|&(raw, _)| raw as u64 == code)?;
        let [chunk, size] = [chunk, size].map(|word| (word != 0).then_some(word));
        // That thread's name lay beside the size, in the freed chunk.
        let is_named = kind != MisuseKind::WriteAfterFree || size.is_some();
        let thread = is_named.then(|| Thread::of(Caller { block, thread }));
        Some(Self { kind, address, chunk, size, thread })
    }
}

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, by) = match self.kind {
            MisuseKind::DoubleFree => ("double free of", "by"),
            MisuseKind::ForeignPointer => ("free of the foreign pointer", "by"),
            MisuseKind::InteriorPointer => ("free of the interior pointer", "by"),
            MisuseKind::Overflow => ("write past the end, at", "last allocated or freed by"),
            MisuseKind::WriteAfterFree => ("write after free, at", "freed by"),
            MisuseKind::Underflow => ("write below the start, at", "last allocated or freed by"),
        };
        write!(f, "{what} {:#x}", self.address)?;
        if let Some(chunk) = self.chunk {
            let size = self.size.map_or(String::new(), |size| format!(" of {size} bytes"));
            match self.address.wrapping_sub(chunk) as i64 {
                0 if self.kind == MisuseKind::DoubleFree => write!(f, ", a chunk{size}"),
                offset => write!(f, ", offset {offset} in the chunk{size} at {chunk:#x}"),
            }?;
        }
        self.thread.map_or(Ok(()), |thread| write!(f, ", {by} {thread}"))
    }
}
