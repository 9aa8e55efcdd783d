//! Reading CPU memory that other threads may be writing.

use std::{
    fs::File,
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::fs::FileExt,
    },
};

use crate::{
    driver::host_pointer,
    error::{Error, Result},
};

const ACTION: &str = "copy a heap's memory";

/// Whatever `count` words hold, which need not be what they held at any one moment.
///
/// A load would race with a chunk's owner, whose writes are not atomic. So the system copies the
/// words through a file, from outside the program, as the driver does for a GPU.
pub(crate) fn observe_words(address: u64, count: usize) -> Result<Vec<u64>> {
    // SAFETY: the name is a C string, and a new descriptor has no other owner.
    let file = unsafe {
        match libc::memfd_create(c"warpslab".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => return Err(Error::last_os(ACTION)),
            descriptor => File::from_raw_fd(descriptor),
        }
    };
    let mut words = vec![0u64; count];
    let (bytes, mut copied) = (size_of_val(&words[..]), 0);
    while copied < bytes {
        let from = host_pointer(address + copied as u64).cast();
        // SAFETY: the system only reads the range, and refuses one that is not mapped.
        match unsafe { libc::write(file.as_raw_fd(), from, bytes - copied) } {
            ..=0 => return Err(Error::last_os(ACTION)),
            written => copied += written as usize,
        }
    }
    file.read_exact_at(bytemuck::cast_slice_mut(&mut words), 0)
        .map_err(|cause| Error::Os { action: ACTION, cause })?;
    Ok(words)
}
