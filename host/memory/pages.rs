//! The operating system's virtual memory.

use std::ptr;

use crate::{
    driver::host_pointer,
    error::{Error, Result},
};

/// A private mapping that starts out zero, unmapped on drop.
#[derive(Debug)]
pub(super) struct Pages {
    pub address: u64,
    bytes: usize,
}

impl Pages {
    /// Memory that can be used at once.
    pub fn committed(bytes: u64) -> Result<Self> {
        Self::map(bytes, libc::PROT_READ | libc::PROT_WRITE)
    }

    /// Addresses that fault until they are committed, as they would on a GPU.
    pub fn reserved(bytes: u64) -> Result<Self> {
        Self::map(bytes, libc::PROT_NONE)
    }

    fn map(bytes: u64, protection: i32) -> Result<Self> {
        let bytes = bytes as usize;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: the system chooses the addresses, so nothing is replaced.
        match unsafe { libc::mmap(ptr::null_mut(), bytes, protection, flags, -1, 0) } {
            libc::MAP_FAILED => Err(Error::last_os("map host memory")),
            start => Ok(Self { address: start.expose_provenance() as u64, bytes }),
        }
    }

    /// Keeps the pages from a forked child, so that the parent's next write does not move them away
    /// from the GPU.
    pub fn keep_from_children(&self) {
        // SAFETY: this changes nothing in this process.
        unsafe {
            libc::madvise(host_pointer(self.address).cast(), self.bytes, libc::MADV_DONTFORK)
        };
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Replaces a part with fresh zero pages, which fault unless `usable`.
    ///
    /// # Safety
    /// The part is whole pages of this mapping, and nothing is using it.
    pub unsafe fn replace(&self, address: u64, bytes: u64, usable: bool) -> Result<()> {
        let protection = match usable {
            true => libc::PROT_READ | libc::PROT_WRITE,
            false => libc::PROT_NONE,
        };
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_FIXED;
        let start = host_pointer(address).cast();
        // SAFETY: passed on to the caller.
        match unsafe { libc::mmap(start, bytes as usize, protection, flags, -1, 0) } {
            libc::MAP_FAILED => Err(Error::last_os("remap host memory")),
            _ => Ok(()),
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this value made the mapping.
        unsafe { libc::munmap(host_pointer(self.address).cast(), self.bytes) };
    }
}
