//! The executables and shared libraries that link the device library. `cpp/internal.h` declares
//! these functions, and names each binary by the address of its `warpslab_default_heap`.

use std::{
    collections::BTreeMap,
    ffi::c_void,
    sync::{Mutex, MutexGuard, PoisonError},
};

use warpslab_device::internals::LAYOUT_VERSION;

use super::status::{Status, guarded};
use crate::{
    Result,
    code::{Cubin, fatbin::Fatbin, loaded::LoadedFile, version},
    driver::stack,
    launch::module::DEFAULT_HEAP_SYMBOL,
    say::say,
    tool::Tool,
};

const NEEDS_STACK: u32 = 1 << 0;
const CALLS_CUDAS_HEAP: u32 = 1 << 1;
const UNDER_SANITIZER: u32 = 1 << 2;

#[derive(Clone)]
pub(super) struct Binary {
    pub name: String,
    pub version: u32,
    code: Code,
}

/// What its machine code shows.
#[derive(Clone, Copy, Default)]
struct Code {
    /// The module with our objects is among those that could be read.
    shows_ours: bool,
    has_version: bool,
    allocates_on_an_unsized_stack: bool,
    calls_the_explicit_interface: bool,
    calls_cudas_heap: bool,
}

fn announced() -> MutexGuard<'static, BTreeMap<usize, Binary>> {
    static BINARIES: Mutex<BTreeMap<usize, Binary>> = Mutex::new(BTreeMap::new());
    BINARIES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Binary {
    /// # Safety
    /// The binary that holds `key` stays loaded during the call.
    unsafe fn read(key: *const c_void, version: u32) -> Self {
        let file = LoadedFile::containing(key.addr() as u64);
        // SAFETY: passed on to the caller.
        let section = file.as_ref().and_then(|file| unsafe { file.device_code() });
        let code = Code::of(section.unwrap_or_default());
        Self { name: file.map_or("the program".into(), |file| file.name()), version, code }
    }

    /// # Safety
    /// As for [`Self::read`].
    pub unsafe fn find(key: *const c_void) -> Self {
        let known = announced().get(&key.addr()).cloned();
        known.unwrap_or_else(|| {
            // It has version 1, which made no announcement, or the program defines the variable.
            // SAFETY: passed on to the caller.
            let binary = unsafe { Self::read(key, LAYOUT_VERSION) };
            stack::note_code_that_needs_a_share();
            let is_first = binary.code.calls_the_explicit_interface && !binary.code.has_version;
            Self { version: if is_first { 1 } else { LAYOUT_VERSION }, ..binary }
        })
    }

    pub fn check_version(&self) -> Result<()> {
        version::check(&self.name, Some(self.version))
    }

    /// Whether its kernels are known to reach the allocator only by CUDA's names.
    pub fn uses_only_the_dropin(&self) -> bool {
        self.code.shows_ours && !self.code.calls_the_explicit_interface
    }
}

impl Code {
    fn of(section: &[u8]) -> Self {
        let decompress = Tool::current() == Some(Tool::Sanitizer);
        let mut code = Self::default();
        for bytes in Fatbin::all_in(section).flat_map(|fatbin| fatbin.cubins(decompress)) {
            let Some(cubin) = Cubin::parse(&bytes) else { continue };
            code.calls_cudas_heap |= cubin.calls_cudas_heap();
            if cubin.defines(DEFAULT_HEAP_SYMBOL) {
                code.shows_ours = true;
                code.has_version |= cubin.defines(version::SYMBOL);
                code.allocates_on_an_unsized_stack |= cubin.allocates_on_an_unsized_stack();
                code.calls_the_explicit_interface |= cubin.calls_the_explicit_interface();
            }
        }
        code
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_internal_announce(key: *const c_void, version: u32) -> u32 {
    let mut facts = NEEDS_STACK;
    guarded(|| {
        // SAFETY: the binary is the caller.
        let binary = unsafe { Binary::read(key, version) };
        if let Err(error) = binary.check_version() {
            say(error);
        }
        if binary.code.shows_ours && !binary.code.allocates_on_an_unsized_stack {
            facts = 0;
            stack::note_code_that_asks_for_itself();
        } else {
            stack::note_code_that_needs_a_share();
        }
        facts |= if binary.code.calls_cudas_heap { CALLS_CUDAS_HEAP } else { 0 };
        facts |= if Tool::current() == Some(Tool::Sanitizer) { UNDER_SANITIZER } else { 0 };
        announced().insert(key.addr(), binary);
        Ok(())
    });
    facts
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_internal_check_binary(key: *const c_void) -> Status {
    // SAFETY: the binary is the caller.
    guarded(|| unsafe { Binary::find(key) }.check_version())
}
