//! Reading device code without a GPU: what it needs of the host, and whether it suits this library.

mod cubin;
#[cfg(feature = "c-api")]
pub(crate) mod fatbin;
#[cfg(feature = "c-api")]
pub(crate) mod loaded;
pub(crate) mod version;

pub(crate) use cubin::Cubin;

/// Part of the mangled name of every function of the device crate.
const DEVICE_CRATE: &str = "15warpslab_device";
