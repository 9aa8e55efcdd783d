//! NVIDIA's tools, under which a heap cannot grow while a kernel runs.
//!
//! compute-sanitizer does not learn of memory that is mapped during a kernel, cuda-gdb keeps the
//! host's answer from it, and ncu replays it from a copy of the memory that it began with.

use std::{env, fmt, fs};

/// A tool that is running this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Sanitizer,
    Debugger,
    Profiler,
}

impl Tool {
    /// The debugger shows only once the driver has started.
    pub fn current() -> Option<Self> {
        let is_set = |variable| env::var_os(variable).is_some();
        if is_set("NV_SANITIZER_INJECTION_PORT_BASE") {
            Some(Self::Sanitizer)
        } else if is_set("NV_COMPUTE_PROFILER_PERFWORKS_DIR") {
            Some(Self::Profiler)
        } else {
            (debugger_is_loaded() && is_traced()).then_some(Self::Debugger)
        }
    }
}

/// The driver may load the debugger's library for its core dumps, too.
fn is_traced() -> bool {
    fs::read_to_string("/proc/self/status").is_ok_and(|status| !status.contains("TracerPid:\t0\n"))
}

fn debugger_is_loaded() -> bool {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
    // SAFETY: with this flag nothing is loaded, and the reference that it may add is dropped.
    unsafe {
        let library = libc::dlopen(c"libcudadebugger.so.1".as_ptr(), flags);
        !library.is_null() && libc::dlclose(library) == 0
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sanitizer => "compute-sanitizer",
            Self::Debugger => "cuda-gdb",
            Self::Profiler => "ncu",
        })
    }
}
