//! Compiles and joins PTX with the driver's linker.

use std::{
    ffi::{CStr, CString},
    ptr, slice,
};

use warpslab_build::edit::{Header, without_local_limits};

use crate::{
    driver::{self, Device, Handle},
    error::{Error, Result},
};

/// The allocator as PTX for your own linker. It defines the functions of `warpslab.h`.
/// It is for sm_75 and later, and needs CUDA 12.9. `Module::link` falls back to PTX 7.0 on an older
/// driver.
pub const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/warpslab.ptx"));

/// What each thread of a 1024-thread block has. A callee sets its caller's register count.
const MAX_REGISTERS: usize = 64;

/// The first driver that reads `.local_maxnreg`, by which the allocator limits its own registers.
const DRIVER_WITH_LOCAL_LIMITS: (u32, u32) = (12, 9);

const LOG_BYTES: usize = 64 << 10;

/// One PTX file for the linker.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    name: &'a CStr,
    ptx: &'a str,
    max_registers: Option<usize>,
    /// It takes the others' architecture. A linked module reports the lowest among its sources, and
    /// CUB and Thrust choose their kernels by that.
    retarget: bool,
}

impl<'a> Source<'a> {
    pub const LIBRARY: Self =
        Self { name: c"warpslab.ptx", ptx: PTX, max_registers: None, retarget: true };

    /// Kernels of this crate, held to [`MAX_REGISTERS`].
    #[cfg(feature = "command")]
    pub const fn ours(name: &'a CStr, ptx: &'a str) -> Self {
        Self { name, ptx, max_registers: Some(MAX_REGISTERS), retarget: false }
    }

    /// A user's code, with every function held to `registers`.
    pub const fn limited(ptx: &'a str, registers: usize) -> Self {
        Self { max_registers: Some(registers), ..Self::users(ptx) }
    }

    /// A user's code, which takes the registers that it likes.
    pub const fn users(ptx: &'a str) -> Self {
        Self { name: c"kernel.ptx", ptx, max_registers: None, retarget: false }
    }
}

/// Links the sources into a cubin for the device.
pub(crate) fn link<'a>(
    device: &Device,
    sources: impl IntoIterator<Item = Source<'a>>,
) -> Result<Vec<u8>> {
    let _entered = device.gpu_context("it runs no PTX")?.enter()?;
    let old_driver = device.facts()?.driver_version < Some(DRIVER_WITH_LOCAL_LIMITS);
    let mut state = ptr::null_mut();
    // SAFETY: the driver keeps pointers to the options and their log, which outlive the state.
    with_log(|options, values| unsafe {
        driver::cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), &mut state)?;
        let cubin = add_and_complete(state, sources, old_driver);
        let _ = driver::cuLinkDestroy(state);
        cubin
    })
}

/// Compiles a module that needs no other, and loads it. Unlike the linker, this holds callees to
/// their kernel's register limit.
pub(crate) fn load_whole(device: &Device, ptx: &str) -> Result<Handle> {
    let _entered = device.gpu_context("it runs no PTX")?.enter()?;
    let (text, mut module) = (terminated(ptx)?, ptr::null_mut());
    // SAFETY: the text is terminated, and the options outlive the call.
    with_log(|options, values| unsafe {
        let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
        driver::cuModuleLoadDataEx(&mut module, text.as_ptr().cast(), 2, options, values)
    })?;
    Ok(module)
}

fn terminated(ptx: &str) -> Result<CString> {
    // NVRTC's output comes with its terminator.
    CString::new(ptx.trim_end_matches('\0')).map_err(|_| {
        Error::InvalidArgument("the PTX holds a NUL byte, so it is not PTX text".into())
    })
}

/// Gives `compile` the options that collect the compiler's errors, and adds those to its failure.
fn with_log<T>(compile: impl FnOnce(&mut [u32; 2], &mut [usize; 2]) -> Result<T>) -> Result<T> {
    let mut log = vec![0u8; LOG_BYTES];
    let mut options = [driver::CU_JIT_ERROR_LOG_BUFFER, driver::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().expose_provenance(), LOG_BYTES - 1];
    compile(&mut options, &mut values).map_err(|error| match error {
        Error::Cuda(cause) => {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
            let log = log.to_string_lossy().trim_end().to_owned();
            Error::Link { cause, log }
        }
        other => other,
    })
}

/// # Safety
/// `state` is a live link state of the current context.
unsafe fn add_and_complete<'a>(
    state: Handle,
    sources: impl IntoIterator<Item = Source<'a>>,
    old_driver: bool,
) -> Result<Vec<u8>> {
    let sources: Vec<_> = sources.into_iter().collect();
    let others = sources.iter().filter(|source| !source.retarget);
    let newest = others.filter_map(|source| Header::of(source.ptx)).max();
    for source in sources {
        let lowered = old_driver.then(|| without_local_limits(source.ptx)).flatten();
        let limit = source.max_registers.or(lowered.is_some().then_some(MAX_REGISTERS));
        let ptx = lowered.as_deref().unwrap_or(source.ptx);
        let raised = newest.filter(|_| source.retarget).and_then(|header| header.raise(ptx));
        let text = terminated(raised.as_deref().unwrap_or(ptx))?;
        let text = text.as_bytes_with_nul();
        let (mut option, mut value) = (driver::CU_JIT_MAX_REGISTERS, limit.unwrap_or(0));
        // SAFETY: the text is terminated, and the driver reads at most one option.
        unsafe {
            driver::cuLinkAddData_v2(
                state,
                driver::CU_JIT_INPUT_PTX,
                text.as_ptr().cast(),
                text.len(),
                source.name.as_ptr(),
                limit.is_some().into(),
                &mut option,
                &mut value,
            )
        }?;
    }
    let (mut cubin, mut bytes) = (ptr::null(), 0);
    // SAFETY: on success the state owns `bytes` bytes at `cubin`, and they are copied at once.
    unsafe {
        driver::cuLinkComplete(state, &mut cubin, &mut bytes)?;
        Ok(slice::from_raw_parts(cubin, bytes).to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::{PTX, without_local_limits};

    #[test]
    fn an_old_driver_gets_the_library_as_ptx_7_with_only_the_limits_removed() {
        let limits = PTX.matches("\n.local_maxnreg ").count();
        assert!(limits > 0);
        let Some(lowered) = without_local_limits(PTX) else {
            return assert!(PTX.contains("NVVM"), "only libNVVM writes a newer version itself");
        };
        assert!(lowered.contains("\n.version 7.0\n") && !lowered.contains("maxnreg"));
        assert_eq!(lowered.lines().count(), PTX.lines().count() - limits);
    }

    #[test]
    fn the_allocator_makes_calls_and_hides_none() {
        let calls = ["malloc", "free", "calloc", "realloc"].map(|f| format!("call warpslab_{f};"));
        let ptx = format!("{PTX}\n.entry kernel() {{ {} }}", calls.concat());
        let needs = &warpslab_build::needs::needs(&ptx)["kernel"];
        assert_eq!((needs.uses_bound_heap, needs.stack_bytes), (true, None));
    }
}
