//! The values that a launch passes to a kernel.

use std::{any::type_name, ffi::c_void, iter, ptr};

use bytemuck::Pod;
use warpslab_build::needs::Needs;

use crate::{
    device::{Device, DeviceBuffer},
    error::{Error, Result},
    heap::Heap,
};

/// A value that a kernel takes as a parameter.
///
/// | Argument | The kernel gets |
/// |---|---|
/// | anything `Copy` | its bytes |
/// | a [`DeviceBuffer<T>`] | a `*mut T` to the first element |
/// | a [`Heap`] | a [`HeapRef`](crate::HeapRef), or in C a `warpslab_heap_ref` |
pub trait KernelArgument {
    /// The word that a kernel on `device` gets in place of the value's bytes.
    #[doc(hidden)]
    fn warpslab_stand_in(&self, _device: &Device) -> Result<Option<u64>> {
        Ok(None)
    }
}

impl<T: Copy> KernelArgument for T {
    /// `&heap`, where `heap` is a reference already, is `Copy` and has the size of a handle. No trait
    /// can single it out, so this goes by its name.
    fn warpslab_stand_in(&self, _: &Device) -> Result<Option<u64>> {
        let path = |name: &'static str| name.split(['<', '>']).next();
        let owners = [type_name::<Heap>(), type_name::<DeviceBuffer<u8>>()];
        let pointee = |name: &'static str| {
            let wrappers =
                ["&", "mut ", "alloc::sync::Arc<", "alloc::rc::Rc<", "alloc::boxed::Box<"];
            wrappers.into_iter().find_map(|wrapper| name.strip_prefix(wrapper))
        };
        let innermost = iter::successors(pointee(type_name::<T>()), |name| pointee(name)).last();
        match innermost {
            Some(target) if owners.map(path).contains(&path(target)) => {
                Err(Error::InvalidArgument(format!(
                    "the kernel would get the host's address in a `{}`: pass the heap or buffer itself",
                    type_name::<T>()
                )))
            }
            _ => Ok(None),
        }
    }
}

impl<T: Pod> KernelArgument for DeviceBuffer<T> {
    fn warpslab_stand_in(&self, device: &Device) -> Result<Option<u64>> {
        device.expect_same(self.device(), "the kernel and a buffer among its arguments")?;
        Ok(Some(self.address()))
    }
}

impl KernelArgument for Heap {
    fn warpslab_stand_in(&self, device: &Device) -> Result<Option<u64>> {
        device.expect_same(self.device(), "the kernel and a heap among its arguments")?;
        Ok(Some(self.raw_ref()))
    }
}

/// An argument as the driver copies it.
pub(super) enum Parameter<'argument> {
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

pub(super) fn parameters<'argument>(
    device: &Device,
    arguments: &[&'argument dyn KernelArgument],
) -> Result<Vec<Parameter<'argument>>> {
    let parameter = |argument: &'argument dyn KernelArgument| {
        let word = KernelArgument::warpslab_stand_in(argument, device)?;
        Ok(word.map_or(Parameter::Bytes(argument), Parameter::Word))
    };
    arguments.iter().copied().map(parameter).collect()
}

pub(super) fn check_sizes(kernel: &str, needs: &Needs, parameters: &[Parameter]) -> Result<()> {
    let given = || parameters.iter().map(Parameter::bytes);
    match &needs.parameter_bytes {
        Some(taken) if !given().eq(taken.iter().copied()) => Err(Error::InvalidArgument(format!(
            "the kernel `{kernel}` takes arguments of {taken:?} bytes, and was given {:?}",
            Vec::from_iter(given())
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owners() -> (Device, Heap, DeviceBuffer<u32>) {
        let cpu = Device::cpu();
        let heap = Heap::builder(&cpu).limit(1 << 20).fixed().build().unwrap();
        (cpu.clone(), heap, DeviceBuffer::zeroed(&cpu, 3).unwrap())
    }

    #[test]
    fn owners_pass_their_handles_and_other_values_their_bytes() {
        let (cpu, heap, buffer) = owners();
        let parameters = parameters(&cpu, &[&heap, &buffer, &[7u64, 8]]).unwrap();
        // SAFETY: each parameter starts with a word.
        let words = parameters.iter().map(|each| unsafe { *each.as_ptr().cast::<u64>() });
        assert_eq!(Vec::from_iter(words), [heap.raw_ref(), buffer.address(), 7]);

        let needs = warpslab_build::needs::needs(".entry k(.param .u64 a, .param .u64 b) {}");
        check_sizes("k", &needs["k"], &parameters[..2]).unwrap();
        let error = check_sizes("k", &needs["k"], &parameters[1..]).unwrap_err().to_string();
        assert!(error.ends_with("`k` takes arguments of [8, 8] bytes, and was given [8, 16]"));
    }

    #[test]
    fn a_reference_too_many_is_refused() {
        let (cpu, heap, buffer) = owners();
        let shared = std::sync::Arc::new(&heap);
        for argument in [&&heap as &dyn KernelArgument, &&buffer, &&&buffer, &&shared] {
            let error = parameters(&cpu, &[argument]).err().unwrap().to_string();
            assert!(error.contains("pass the heap or buffer itself"), "{error}");
        }
        assert!(parameters(&cpu, &[&&1u32]).is_ok());
    }
}
