//! The values that a launch passes to a kernel.

use std::{ffi::c_void, ptr};

use warpslab_build::needs::Needs;

use crate::{
    driver::Device,
    error::{Error, Result},
};

/// A value that a kernel takes as a parameter.
///
/// | Argument | The kernel gets |
/// |---|---|
/// | anything `Copy` | its bytes |
/// | a [`DeviceBuffer<T>`](crate::DeviceBuffer) | a `*mut T` to the first element |
/// | a [`Heap`](crate::Heap) | a [`HeapRef`](crate::HeapRef), or in C a `warpslab_heap_ref` |
pub trait KernelArgument {
    /// The word that a kernel on `device` gets in place of the value's bytes.
    #[doc(hidden)]
    fn warpslab_stand_in(&self, _device: &Device) -> Result<Option<u64>> {
        Ok(None)
    }
}

/// An argument as the driver copies it.
pub(crate) enum Parameter<'argument> {
    Bytes(&'argument dyn KernelArgument),
    Word(u64),
}

impl Parameter<'_> {
    pub fn as_ptr(&self) -> *const c_void {
        match self {
            Self::Bytes(value) => ptr::from_ref(*value).cast(),
            Self::Word(word) => ptr::from_ref(word).cast(),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Bytes(value) => size_of_val(*value),
            Self::Word(word) => size_of_val(word),
        }
    }
}

pub(crate) fn parameters<'argument>(
    device: &Device,
    arguments: &[&'argument dyn KernelArgument],
) -> Result<Vec<Parameter<'argument>>> {
    let parameter = |argument: &'argument dyn KernelArgument| {
        let word = KernelArgument::warpslab_stand_in(argument, device)?;
        Ok(word.map_or(Parameter::Bytes(argument), Parameter::Word))
    };
    arguments.iter().copied().map(parameter).collect()
}

pub(crate) fn check_sizes(kernel: &str, needs: &Needs, parameters: &[Parameter]) -> Result<()> {
    let given = || parameters.iter().map(Parameter::bytes);
    match &needs.parameter_bytes {
        Some(taken) if !given().eq(taken.iter().copied()) => Err(Error::InvalidArgument(format!(
            "the kernel `{kernel}` takes arguments of {taken:?} bytes, and was given {:?}",
            Vec::from_iter(given())
        ))),
        _ => Ok(()),
    }
}
