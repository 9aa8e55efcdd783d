//! Edits of PTX for the Python package. `warpslab_free_report` frees each result.

use std::ffi::{CStr, CString, c_char};

use warpslab_build::edit::{self, Header};

use super::status::c_string;
use crate::PTX;

/// The allocator, for a link with code of an architecture such as 90.
#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_ptx_for(arch: u32) -> *mut c_char {
    c_string(Header::for_allocator_on(arch).raise(PTX).as_deref().unwrap_or(PTX)).into_raw()
}

/// A user's PTX, with its calls of CUDA's heap turned to the allocator.
#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_internal_ptx_calling_allocator(ptx: *const c_char) -> *mut c_char {
    // SAFETY: the package passes terminated text.
    let ptx = unsafe { CStr::from_ptr(ptx) }.to_bytes();
    CString::new(edit::calling_the_allocator(ptx)).unwrap_or_default().into_raw()
}
