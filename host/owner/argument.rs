//! What a kernel gets for each type of argument. The rule for `Copy` types has to know every type that
//! owns device memory, and so lives with the last of them.

use std::{any::type_name, iter};

use bytemuck::Pod;

use super::Heap;
use crate::{
    driver::Device,
    error::{Error, Result},
    launch::argument::KernelArgument,
    memory::DeviceBuffer,
};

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launch::argument::{check_sizes, parameters};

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
