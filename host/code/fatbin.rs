//! NVIDIA's container for one module's code in several forms: a 16-byte header, then entries that
//! each have a header of their own. It is undocumented, so what does not fit is left out.

use std::{borrow::Cow, io::Read, iter, slice};

use object::elf::ELFMAG;
use ruzstd::decoding::StreamingDecoder;

const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const HEADER_BYTES: usize = 16;

const PTX: u16 = 1;
const CUBIN: u16 = 2;

/// One form of the code.
struct Entry<'data> {
    kind: u16,
    header: &'data [u8],
    contents: &'data [u8],
}

impl Entry<'_> {
    /// CUDA 13 compresses with Zstandard, and CUDA 12 with LZ4, whose sizes only the header has.
    fn decompressed(&self) -> Option<Vec<u8>> {
        const LZ4: u32 = 0x2000;

        let word = |offset| Some(u32::from_le_bytes(*self.header.get(offset..)?.first_chunk()?));
        let (packed_bytes, flags, bytes) = (word(16)?, word(40)?, word(56)?);
        if flags & LZ4 != 0 {
            let packed = self.contents.get(..packed_bytes as usize)?;
            return lz4_flex::block::decompress(packed, bytes as usize).ok();
        }
        let mut code = Vec::new();
        StreamingDecoder::new(self.contents).ok()?.read_to_end(&mut code).ok()?;
        Some(code)
    }
}

/// The entries of one container.
#[derive(Clone, Copy)]
pub(crate) struct Fatbin<'data>(&'data [u8]);

impl<'data> Fatbin<'data> {
    /// The containers that a section holds, with any padding between them.
    pub fn all_in(mut section: &'data [u8]) -> impl Iterator<Item = Self> {
        iter::from_fn(move || {
            section = &section[section.iter().position(|&byte| byte != 0)?..];
            let length = section.starts_with(&MAGIC).then(|| length_in(section))??;
            let entries;
            (entries, section) = section.get(HEADER_BYTES..)?.split_at_checked(length)?;
            Some(Self(entries))
        })
    }

    /// # Safety
    /// A container that nvcc wrote starts there, and outlives the result.
    pub unsafe fn at(start: *const u8) -> Option<Self> {
        // SAFETY: a container has its header, and the length that this gives.
        unsafe {
            let length = length_in(slice::from_raw_parts(start, HEADER_BYTES))?;
            Self::all_in(slice::from_raw_parts(start, HEADER_BYTES + length)).next()
        }
    }

    fn entries(self) -> impl Iterator<Item = Entry<'data>> {
        let mut rest = self.0;
        iter::from_fn(move || {
            let kind = u16::from_le_bytes(*rest.first_chunk()?);
            let header_bytes = u32::from_le_bytes(*rest.get(4..)?.first_chunk()?) as usize;
            let (header, body) = rest.split_at_checked(header_bytes.max(HEADER_BYTES))?;
            let contents;
            (contents, rest) = body.split_at_checked(length_in(header)?)?;
            Some(Entry { kind, header, contents })
        })
    }

    /// The machine code. Compressed code, as `-G` makes it, takes a while and comes only on request.
    pub fn cubins(self, decompress: bool) -> impl Iterator<Item = Cow<'data, [u8]>> {
        self.entries().filter(|entry| entry.kind == CUBIN).filter_map(move |entry| {
            if entry.contents.starts_with(&ELFMAG) {
                return Some(entry.contents.into());
            }
            decompress.then(|| entry.decompressed())?.map(Cow::from)
        })
    }

    /// Whether it has only what the driver's linker takes, and so nothing for `-dlto`.
    pub fn suits_the_drivers_linker(self) -> bool {
        self.entries().all(|entry| [PTX, CUBIN].contains(&entry.kind))
    }
}

/// Both kinds of header give the length of what follows them in their second word.
fn length_in(header: &[u8]) -> Option<usize> {
    Some(u64::from_le_bytes(*header.get(8..)?.first_chunk()?) as usize)
}
