//! compute-sanitizer knows the chunks of CUDA's heap, and so names bad reads too, which a checked
//! heap cannot. Under it, the hooks have the driver link a program again without our `malloc`.

use std::{
    ffi::c_void,
    slice,
    sync::{Mutex, PoisonError},
};

use crate::{
    c_api::{binary::Binary, status::guarded},
    code::{fatbin::Fatbin, loaded::LoadedFile},
    say::say,
    tool::Tool,
};

/// # Safety
/// The binary that holds `key` is the caller, and `objects` are its device link's containers.
unsafe fn can_stand_aside(key: *const c_void, binary: &Binary, objects: &[*const u8]) -> bool {
    let is_public =
        |name: &str| name.starts_with("warpslab_") && !name.starts_with("warpslab_internal_");
    let imports =
        LoadedFile::containing(key.addr() as u64).and_then(|file| file.imports(is_public));
    // SAFETY: passed on to the caller.
    let mut objects = objects.iter().map(|&start| unsafe { Fatbin::at(start) });
    imports == Some(false)
        && binary.uses_only_the_dropin()
        && objects.all(|object| object.is_some_and(Fatbin::suits_the_drivers_linker))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_internal_stands_aside(
    key: *const c_void,
    objects: *const *const u8,
    count: usize,
) -> bool {
    /// What the first binary did. Binaries may free each other's chunks, so the rest follow it.
    static FIRST: Mutex<Option<bool>> = Mutex::new(None);

    if Tool::current() != Some(Tool::Sanitizer) || std::env::var_os("WARPSLAB_CHECKED").is_some() {
        return false;
    }
    let mut aside = false;
    guarded(|| {
        // SAFETY: the hooks pass their own binary, and the list that it registers with CUDA.
        let (can, name) = unsafe {
            let binary = Binary::find(key);
            (can_stand_aside(key, &binary, slice::from_raw_parts(objects, count)), binary.name)
        };
        let mut first = FIRST.lock().unwrap_or_else(PoisonError::into_inner);
        match (*first, can) {
            (None, true) => say(
                "under compute-sanitizer, malloc uses CUDA's own heap, which the tool can check. \
                 WARPSLAB_CHECKED=1 keeps warpslab's, with its own checks",
            ),
            (Some(true), false) => say(format_args!(
                "{name} keeps warpslab's heap, and must not trade chunks with code loaded earlier. \
                 WARPSLAB_CHECKED=1 keeps it everywhere"
            )),
            _ => {}
        }
        aside = *first.get_or_insert(can) && can;
        Ok(())
    });
    aside
}
