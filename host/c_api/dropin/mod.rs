//! What the drop-in's hooks share across a process. `cpp/internal.h` declares these functions.
//!
//! | Module | Job |
//! |---|---|
//! | `findings` | the reports on a heap that ends |
//! | `heaps` | one heap for each context |
//! | `exit` | looking at the heaps when the process ends |
//! | `limits` | CUDA's limits on the heap and the stack |
//! | `creation` | making a context's heap |
//! | `sanitizer` | leaving a program on CUDA's heap, which compute-sanitizer can check |

mod creation;
mod exit;
mod findings;
mod heaps;
mod limits;
mod sanitizer;

use std::{
    ffi::{CStr, c_char, c_void},
    ptr,
};

use super::{
    binary::Binary,
    status::{Status, guarded},
};
use crate::{code::version, driver, say::say};

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_internal_driver_function(name: *const c_char) -> *const c_void {
    // SAFETY: the hooks pass a string literal.
    let name = unsafe { CStr::from_ptr(name) };
    driver::look_up(&name.to_string_lossy()).unwrap_or(ptr::null())
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_launching() -> u64 {
    crate::heap::note_launch();
    exit::note_launch();
    heaps::epoch()
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_unloading() {
    crate::heap::pause_for_unloading();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_internal_tell_of_cudas_heap(key: *const c_void, all_kernels: bool) {
    guarded(|| {
        // SAFETY: the binary is the caller.
        let name = unsafe { Binary::find(key) }.name;
        say(match all_kernels {
            true => format!(
                "no kernel was compiled with -rdc=true, so all of them use CUDA's own heap ({name})"
            ),
            false => format!(
                "{name} has kernels that still use CUDA's own heap: compile them with -rdc=true for \
                 sm_75 or later, and give their device link the drop-in's flags"
            ),
        });
        Ok(())
    });
}

/// The hooks of layout version 1 call this at their first launch, and print its error.
#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_acquire(_: i32, _: u64, _: u64, _: *mut u64) -> Status {
    guarded(|| version::check("the program", None))
}

/// They call this before a reset. Later device libraries find the host library by it.
#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_release(_: i32, _: u64) {}
