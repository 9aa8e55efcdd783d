//! The `WARPSLAB_*` environment variables.

use std::{path::Path, sync::OnceLock, time::Duration};

use crate::{say::say, tool::Tool, units::parse_decimal};

/// What the environment asks for. A builder's own settings take precedence.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// `WARPSLAB_HEAP_BYTES`: the limit of a heap that is given none.
    pub heap_bytes: Option<u64>,
    /// `WARPSLAB_CACHE_CAP_BYTES`: the cap of the slab cache, where 0 means room for every slab.
    pub cache_cap_bytes: Option<u64>,
    /// `WARPSLAB_RESERVE_BYTES`: what a growing heap commits at once, and keeps.
    pub reserve_bytes: Option<u64>,
    /// `WARPSLAB_FIXED`: whether heaps commit their whole limit at once.
    pub fixed: bool,
    /// `WARPSLAB_GROWTH_TIMEOUT_MS`: how long a kernel waits for its heap to grow.
    pub growth_timeout: Option<Duration>,
    /// `WARPSLAB_TRAP_ON_FAILURE`: whether a request that fails ends its kernel.
    pub trap_on_failure: bool,
    /// `WARPSLAB_CHECKED`: whether heaps are checked, and arenas poisoned. Unset, it is on
    /// under compute-sanitizer.
    pub checked: bool,
    /// `WARPSLAB_MAP`: the file that a heap draws itself in at its end.
    pub map: Option<&'static Path>,
}

impl Settings {
    /// The cache's cap where none is given. A heap of under 512 MiB takes an eighth of its limit.
    pub const DEFAULT_CACHE_CAP_BYTES: u64 = 64 << 20;

    /// The variables as they were at the first call. A malformed one is reported on standard
    /// error, once, and counts as unset.
    pub fn get() -> &'static Self {
        static SETTINGS: OnceLock<Settings> = OnceLock::new();
        SETTINGS.get_or_init(|| Self {
            heap_bytes: read_number("WARPSLAB_HEAP_BYTES"),
            cache_cap_bytes: read_number("WARPSLAB_CACHE_CAP_BYTES"),
            reserve_bytes: read_number("WARPSLAB_RESERVE_BYTES"),
            fixed: read_switch("WARPSLAB_FIXED"),
            growth_timeout: read_number("WARPSLAB_GROWTH_TIMEOUT_MS").map(Duration::from_millis),
            trap_on_failure: read_switch("WARPSLAB_TRAP_ON_FAILURE"),
            checked: read_number("WARPSLAB_CHECKED")
                .map_or(Tool::current() == Some(Tool::Sanitizer), |value| value != 0),
            map: std::env::var_os("WARPSLAB_MAP")
                .filter(|path| !path.is_empty())
                .map(|path| Path::new(&*path.leak())),
        })
    }
}

/// Whether a variable is a number other than 0.
pub(crate) fn read_switch(variable: &str) -> bool {
    read_number(variable).is_some_and(|value| value != 0)
}

pub(crate) fn read_number(variable: &str) -> Option<u64> {
    let text = std::env::var_os(variable)?;
    let number = text.to_str().and_then(parse_decimal);
    if number.is_none() {
        say(format_args!(
            "warning: ignoring {variable}={text:?}: it takes decimal digits only, \
             with no sign or unit, for a value below 2^64 (such as 1048576)"
        ));
    }
    number
}
