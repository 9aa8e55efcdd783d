//! An executable or shared library of this process, and the device code that it carries.

use std::{
    ffi::{CStr, OsStr, c_int, c_void},
    fs::File,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    ptr, slice,
};

use object::{Object, ObjectSection, ObjectSymbol, ReadCache, read::elf::NativeElfFile};

const EXECUTABLE: &str = "/proc/self/exe";

pub(crate) struct LoadedFile {
    path: PathBuf,
    /// What the loader added to the file's addresses.
    bias: u64,
    segments: Vec<Range<u64>>,
}

impl LoadedFile {
    pub fn containing(address: u64) -> Option<Self> {
        let mut search: (u64, Option<Self>) = (address, None);
        // SAFETY: `visit` takes this type, and is not called after the return.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    pub fn name(&self) -> String {
        self.path.canonicalize().as_ref().unwrap_or(&self.path).display().to_string()
    }

    /// The section of linked device code, where it lies in memory.
    ///
    /// # Safety
    /// The file stays loaded while the result lasts.
    pub unsafe fn device_code(&self) -> Option<&[u8]> {
        // Section headers are not loaded.
        let (address, bytes) = self.read(|file| {
            file.section_by_name(".nv_fatbin").map(|section| (section.address(), section.size()))
        })?;
        let start = self.bias.checked_add(address)?;
        let end = start.checked_add(bytes)?;
        // The file may have been replaced since it was loaded.
        self.segments.iter().find(|segment| segment.start <= start && end <= segment.end)?;
        // SAFETY: the range lies in a readable segment that the caller keeps loaded.
        Some(unsafe {
            slice::from_raw_parts(ptr::with_exposed_provenance(start as usize), bytes as usize)
        })
    }

    /// Whether it takes one of these symbols from another file.
    pub fn imports(&self, wanted: impl Fn(&str) -> bool) -> Option<bool> {
        self.read(|file| {
            let mut imports = file.dynamic_symbols().filter(|symbol| symbol.is_undefined());
            Some(imports.any(|symbol| symbol.name().is_ok_and(&wanted)))
        })
    }

    fn read<T>(
        &self,
        look: impl FnOnce(NativeElfFile<&ReadCache<File>>) -> Option<T>,
    ) -> Option<T> {
        let file = ReadCache::new(File::open(&self.path).ok()?);
        look(NativeElfFile::parse(&file).ok()?)
    }
}

/// # Safety
/// As `dl_iterate_phdr` calls it, with the address to find and room for the result.
unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader describes one file with these, and `search` is ours alone.
    let (bias, name, headers, (address, found)) = unsafe {
        let info = &*info;
        (
            info.dlpi_addr,
            CStr::from_ptr(info.dlpi_name).to_bytes(),
            slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            &mut *search.cast::<(u64, Option<LoadedFile>)>(),
        )
    };
    let segments: Vec<_> = (headers.iter())
        .filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_R != 0)
        .map(|header| (bias.wrapping_add(header.p_vaddr), header.p_memsz))
        .map(|(start, bytes)| start..start + bytes)
        .collect();
    if segments.iter().any(|segment| segment.contains(address)) {
        let path = if name.is_empty() { EXECUTABLE.into() } else { OsStr::from_bytes(name).into() };
        *found = Some(LoadedFile { path, bias, segments });
    }
    found.is_some().into()
}
