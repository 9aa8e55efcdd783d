//! What a module from another loader needs, besides the handle, when a heap is bound to it.

use bytemuck::Pod;
use warpslab_build::needs::STACK_SYMBOL;

use super::panics;
use crate::{
    code::version,
    driver::{Device, stack},
    error::Result,
};

/// The constants of a loaded module.
pub(crate) trait Constants {
    /// `None` if the module lacks it.
    fn get<T: Pod>(&self, name: &str) -> Result<Option<T>>;

    fn set(&self, name: &str, value: u64) -> Result<()>;
}

/// Checks the module's layout version, lets it report panics, and offers it the stack that it declares.
pub(crate) fn adopt(device: &Device, module: &impl Constants) -> Result<()> {
    version::check("the module", module.get(version::SYMBOL)?)?;
    if module.get::<u64>(panics::SYMBOL)?.is_some() {
        module.set(panics::SYMBOL, panics::lasting_record(device)?)?;
    }
    if let Some(bytes) = module.get::<u64>(STACK_SYMBOL)? {
        let context = device.gpu_context("it has no modules")?;
        // The need is that of the worst kernel, which the program may never launch.
        if let Err(error) = stack::offer_estimate(context, bytes as usize) {
            stack::say_it_failed(&error);
        }
    }
    Ok(())
}
