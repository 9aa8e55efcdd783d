//! Turns errors and panics into a status and a message.

use std::{
    cell::RefCell,
    ffi::{CString, c_char},
    panic::{self, AssertUnwindSafe},
};

use crate::{Error, ListFault, Result};

/// `warpslab_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub(super) enum Status {
    Ok = 0,
    InvalidArgument = 1,
    NoGpu = 2,
    OutOfMemory = 3,
    CudaError = 4,
    OtherError = 5,
    Exhausted = 6,
    Misuse = 7,
}

thread_local! {
    /// The message and CUDA code. Exit handlers run after it is destroyed, hence `try_with`.
    static LAST_ERROR: RefCell<(CString, i32)> = RefCell::default();
}

/// Runs the body of a C function. No panic leaves it.
pub(super) fn guarded(body: impl FnOnce() -> Result<()>) -> Status {
    let (status, message, cuda_code) = match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return Status::Ok,
        Ok(Err(error)) => (status_of(&error), error.to_string(), error.cuda_code().unwrap_or(0)),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            (Status::OtherError, format!("a bug in warpslab: {text}"), 0)
        }
    };
    let _ = LAST_ERROR.try_with(|last| last.replace((c_string(&message), cuda_code)));
    status
}

fn status_of(error: &Error) -> Status {
    match error {
        Error::BadLists(bad) if bad.fault == ListFault::Incomplete => Status::Exhausted,
        Error::InvalidArgument(_) | Error::BadLists(_) => Status::InvalidArgument,
        Error::NoGpu(_) | Error::NoSuchGpu { .. } | Error::Unsupported { .. } => Status::NoGpu,
        Error::OutOfMemory { .. } => Status::OutOfMemory,
        Error::Exhausted { .. } => Status::Exhausted,
        Error::Misuse { .. } => Status::Misuse,
        _ if error.cuda_code().is_some() => Status::CudaError,
        _ => Status::OtherError,
    }
}

pub(super) fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Error::InvalidArgument(format!("{name} is null")))
}

pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_last_error() -> *const c_char {
    let message = LAST_ERROR.try_with(|last| last.borrow().0.as_ptr());
    message.unwrap_or(c"the message is lost, because this thread is exiting".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_last_cuda_code() -> i32 {
    LAST_ERROR.try_with(|last| last.borrow().1).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(guarded(|| panic!("slab {} is\0missing", 7)), Status::OtherError);
        // SAFETY: the message lasts until this thread's next failure.
        let message = unsafe { CStr::from_ptr(warpslab_last_error()) };
        assert_eq!(message.to_str(), Ok("a bug in warpslab: slab 7 is\u{fffd}missing"));
    }
}
