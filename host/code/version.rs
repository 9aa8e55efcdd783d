//! Device code reads the metadata that the host writes, so both must know the same layout.

use warpslab_device::internals::LAYOUT_VERSION;

use super::DEVICE_CRATE;
use crate::error::{Error, Result};

/// The constant that every module with the allocator has, from version 2 on.
pub(crate) const SYMBOL: &str = "warpslab_layout_version";

/// `found` is the constant of the code that `what` names.
pub(crate) fn check(what: &str, found: Option<u32>) -> Result<()> {
    match found.unwrap_or(1) {
        LAYOUT_VERSION => Ok(()),
        other => Err(Error::InvalidArgument(format!(
            "{what} has warpslab's device code of layout version {other}, but the host library has \
             version {LAYOUT_VERSION}: build both from the same release"
        ))),
    }
}

/// PTX that holds no allocator passes.
pub(crate) fn check_ptx(ptx: &str) -> Result<()> {
    let found = ptx.split(SYMBOL).skip(1).find_map(|rest| {
        rest.trim_start().strip_prefix('=')?.split_once(';')?.0.trim().parse().ok()
    });
    if found.is_some() || ptx.contains(DEVICE_CRATE) { check("the PTX", found) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::{LAYOUT_VERSION, SYMBOL};
    use crate::{Device, Module, PTX};

    /// The check comes before the CPU device's refusal.
    fn errors_of(ptx: &str) -> [String; 2] {
        let cpu = Device::cpu();
        [Module::load(&cpu, ptx), Module::link(&cpu, &[ptx])].map(|m| m.unwrap_err().to_string())
    }

    #[test]
    fn another_version_is_refused_with_both_numbers() {
        let later = PTX.replace(&format!("{SYMBOL} = {LAYOUT_VERSION}"), &format!("{SYMBOL} = 99"));
        for (ptx, version) in [(later, 99), (PTX.replace(SYMBOL, "unrelated"), 1)] {
            for error in errors_of(&ptx) {
                assert!(error.contains(&format!("layout version {version},")), "{error}");
                assert!(error.contains(&format!("has version {LAYOUT_VERSION}:")), "{error}");
            }
        }
    }

    #[test]
    fn this_version_and_code_with_no_allocator_pass() {
        for error in [PTX, ".entry idle() { ret; }"].into_iter().flat_map(errors_of) {
            assert!(error.contains("the CPU device"), "{error}");
        }
    }
}
