//! Loaded device code and its kernels.

use std::{
    collections::HashMap,
    ffi::{CString, c_void},
    ptr,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use bytemuck::Pod;
use warpslab_build::needs::{self, Needs};

use super::{
    argument::{self, KernelArgument},
    binding::{self, Constants},
    link::{Source, link, load_whole},
    panics,
};
use crate::{
    code::{Cubin, version},
    driver::{self, Device, Handle, Stream, stack},
    error::{Error, Result},
    memory::shared_page::SharedPage,
    say::say,
};

/// The variable behind `warpslab_malloc` and the other calls that name no heap.
pub(crate) const DEFAULT_HEAP_SYMBOL: &str = "warpslab_default_heap";

/// Device code, loaded on one GPU.
#[derive(Debug)]
pub struct Module {
    device: Device,
    handle: Handle,
    owned: bool,
    stack: Stack,
    /// The kernels of a module whose whole PTX we have seen.
    kernels: HashMap<String, Needs>,
    /// Of such a module, if it has the panic handler.
    panic_record: Option<Arc<SharedPage>>,
    /// It dangles once the heap that was bound last has been dropped.
    bound_heap: Mutex<Option<Weak<()>>>,
}

/// What a module's kernels need of the context's stack limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stack {
    /// Nothing: CUDA, or else the kernel's [`Needs`], has the need of each kernel that allocates.
    Sized,
    /// Room for the allocator: a kernel that allocates recurses, or we have not seen the code.
    Unsized,
}

impl Stack {
    fn of_cubin(cubin: &[u8]) -> Self {
        match Cubin::parse(cubin) {
            Some(cubin) if !cubin.allocates_on_an_unsized_stack() => Self::Sized,
            _ => Self::Unsized,
        }
    }
}

// SAFETY: the driver lets any thread use a module.
unsafe impl Send for Module {}
// SAFETY: as above, also at the same time.
unsafe impl Sync for Module {}

impl Module {
    /// Links PTX files (from `nvcc -rdc=true -ptx`, say) with the allocator and loads the result.
    /// If that fails, [`Error::Link`] has the linker's log.
    /// The PTX needs no register flag.
    pub fn link(device: &Device, ptx: &[&str]) -> Result<Self> {
        ptx.iter().try_for_each(|ptx| version::check_ptx(ptx))?;
        let sources = ptx.iter().map(|ptx| Source::users(ptx));
        Self::from_cubin(device, &link(device, sources.chain([Source::LIBRARY]))?)
    }

    /// Loads PTX that already contains the allocator, as a Rust kernel crate's does. It fails if
    /// that allocator is of another layout version than this crate.
    ///
    /// The kernels' limit on registers applies to the rest of the module too, as it does in
    /// `warpslab_build::assemble`.
    pub fn load(device: &Device, ptx: &str) -> Result<Self> {
        version::check_ptx(ptx)?;
        let load = || {
            let limit = needs::shared_register_limit(ptx);
            match limit.map(|registers| link(device, [Source::limited(ptx, registers)])) {
                // SAFETY: the image is the linker's own.
                Some(Ok(cubin)) => unsafe { load_image(device, &cubin) },
                // Also if a kernel's own launch bounds allow fewer registers than its callees took.
                _ => load_whole(device, ptx),
            }
        };
        Self::loaded_by(device, Stack::Sized, load)?.with_needs_of(ptx)
    }

    /// As [`Self::load`], but takes the first of `machine_code` that suits the device, and so spares
    /// the wait for the driver's compiler. If none does, it compiles the PTX.
    ///
    /// # Safety
    /// Each element is what `warpslab_build::assemble` made of this PTX.
    pub unsafe fn load_assembled(
        device: &Device,
        ptx: &str,
        machine_code: &[&[u8]],
    ) -> Result<Self> {
        version::check_ptx(ptx)?;
        for code in machine_code {
            // `include_bytes!` does not align the file's headers.
            let aligned: Vec<u64> = code
                .chunks(8)
                .map(|bytes| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
                .collect();
            // SAFETY: the caller vouches for the image.
            let load = || unsafe { load_image(device, bytemuck::cast_slice(&aligned)) };
            match Self::loaded_by(device, Stack::Sized, load) {
                Err(error) if error.cuda_code() == Some(driver::CUDA_ERROR_NO_BINARY_FOR_GPU) => {}
                loaded => return loaded?.with_needs_of(ptx),
            }
        }
        Self::load(device, ptx)
    }

    fn with_needs_of(mut self, ptx: &str) -> Result<Self> {
        self.kernels = needs::needs(ptx);
        if self.get::<u64>(panics::SYMBOL)?.is_some() {
            let record =
                self.panic_record.insert(panics::new_record(&self.device)?).device_address();
            self.set(panics::SYMBOL, record)?;
        }
        Ok(self)
    }

    /// Borrows a `CUmodule`, to bind a heap to it or launch its kernels.
    ///
    /// # Safety
    /// The module belongs to the device's primary context and outlives the result.
    pub unsafe fn from_raw(device: &Device, handle: *mut c_void) -> Self {
        Self::new(device, handle, false, Stack::Unsized)
    }

    fn new(device: &Device, handle: Handle, owned: bool, stack: Stack) -> Self {
        let (kernels, panic_record, bound_heap) = Default::default();
        Self { device: device.clone(), handle, owned, stack, kernels, panic_record, bound_heap }
    }

    /// Tells what a borrowed module was loaded from, which may spare it a larger stack.
    #[cfg(feature = "c-api")]
    pub(crate) fn show_cubin(&mut self, cubin: &[u8]) {
        self.stack = Stack::of_cubin(cubin);
    }

    /// Loads what [`link`] made.
    pub(crate) fn from_cubin(device: &Device, cubin: &[u8]) -> Result<Self> {
        // SAFETY: the image is the linker's own.
        Self::loaded_by(device, Stack::of_cubin(cubin), || unsafe { load_image(device, cubin) })
    }

    /// Loads whole kernels of this crate's own, whose stacks CUDA knows, from machine code if the
    /// driver takes that. They tell nothing of the program's kernels, so the stack's state stays.
    pub(crate) fn load_own(device: &Device, fat_binary: Option<&[u8]>, ptx: &str) -> Result<Self> {
        // As in `loaded_by`.
        device.synchronize()?;
        let (_entered, mut handle) = (device.enter()?, ptr::null_mut());
        // SAFETY: the image is this crate's own.
        let load =
            |image: &[u8]| unsafe { driver::cuModuleLoadData(&mut handle, image.as_ptr().cast()) };
        if !matches!(fat_binary.map(load), Some(Ok(()))) {
            handle = load_whole(device, ptx)?;
        }
        Ok(Self::new(device, handle, true, Stack::Sized))
    }

    fn loaded_by(
        device: &Device,
        stack: Stack,
        load: impl FnOnce() -> Result<Handle>,
    ) -> Result<Self> {
        // Loading waits for running kernels too, but might lock out the growth that they need.
        device.synchronize()?;
        let module = Self::new(device, load()?, true, stack);
        stack::note_code_that_asks_for_itself();
        Ok(module)
    }

    /// The device that holds the module.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Finds a kernel by its name in the PTX, and raises the stack limit if that kernel needs it.
    /// A context has one limit, so the needs of several kernels do not add up.
    pub fn kernel(&self, name: &str) -> Result<Kernel<'_>> {
        let mut function = ptr::null_mut();
        self.look_up(name, |name| {
            // SAFETY: the module is alive and the name terminated.
            unsafe { driver::cuModuleGetFunction(&mut function, self.handle, name.as_ptr()) }
        })?;
        let needs = self.kernels.get_key_value(name);
        if let Some(stack_bytes) = needs.and_then(|(_, needs)| needs.stack_bytes) {
            self.reserve_stack_for(function, stack_bytes)?;
        } else if self.stack == Stack::Unsized {
            self.device.try_to_reserve_stack_share();
        }
        Ok(Kernel { module: self, function, needs })
    }

    fn reserve_stack_for(&self, function: Handle, stack_bytes: usize) -> Result<()> {
        let context = self.device.gpu_context("it has no modules")?;
        let (_entered, mut frame_bytes) = (context.enter()?, 0);
        // SAFETY: the function is this module's, and the call writes one integer.
        unsafe {
            driver::cuFuncGetAttribute(
                &mut frame_bytes,
                driver::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
                function,
            )
        }?;
        // For a kernel compiled whole, the driver's figure has the frames that were merged into it.
        stack::reserve_estimate(context, stack_bytes + frame_bytes as usize)
    }

    /// Sets the default heap, if the module's allocator can read it. `life` ends with the heap.
    pub(crate) fn set_default_heap(&self, handle: u64, life: Weak<()>) -> Result<()> {
        self.variable::<u64>(DEFAULT_HEAP_SYMBOL)?;
        // A module whose PTX we have seen whole was seen to when it was loaded.
        if self.kernels.is_empty() {
            binding::adopt(&self.device, self)?;
        }
        if self.stack == Stack::Unsized {
            self.device.try_to_reserve_stack_share();
        }
        self.set(DEFAULT_HEAP_SYMBOL, handle)?;
        *self.bound_heap.lock().unwrap_or_else(PoisonError::into_inner) = Some(life);
        Ok(())
    }

    /// Unbinds a heap that has been dropped, so that requests fail instead of reaching freed memory.
    /// The launch goes on, since the kernel may never make one.
    fn unbind_dropped_heap(&self, kernel: &str) -> Result<()> {
        let mut heap = self.bound_heap.lock().unwrap_or_else(PoisonError::into_inner);
        if heap.take_if(|life| life.strong_count() == 0).is_none() {
            return Ok(());
        }
        say(format_args!(
            "the kernel `{kernel}` can use the heap bound to its module, which has been dropped, so \
             its requests will fail: keep that heap alive, or bind another"
        ));
        self.set(DEFAULT_HEAP_SYMBOL, 0)
    }

    /// The address of a device variable of this type's size.
    fn variable<T>(&self, name: &str) -> Result<u64> {
        let (mut address, mut bytes, expected) = (0, 0, size_of::<T>());
        self.look_up(name, |name| {
            // SAFETY: the module is alive and the name terminated.
            unsafe {
                driver::cuModuleGetGlobal_v2(&mut address, &mut bytes, self.handle, name.as_ptr())
            }
        })?;
        if bytes != expected {
            let message =
                format!("the module's `{name}` has {bytes} bytes, and should have {expected}");
            return Err(Error::InvalidArgument(message));
        }
        Ok(address)
    }

    fn look_up(&self, name: &str, find: impl FnOnce(CString) -> Result<()>) -> Result<()> {
        let _entered = self.device.gpu_context("it has no modules")?.enter()?;
        let terminated = CString::new(name)
            .map_err(|_| Error::InvalidArgument(format!("the name {name:?} holds a NUL byte")))?;
        find(terminated).map_err(|error| match error {
            Error::Cuda(cause) if cause.code == driver::CUDA_ERROR_NOT_FOUND => {
                Error::MissingSymbol { name: name.into(), cause }
            }
            other => other,
        })
    }
}

impl Constants for Module {
    fn get<T: Pod>(&self, name: &str) -> Result<Option<T>> {
        match self.variable::<T>(name) {
            // SAFETY: the variable has this type's size, and kernels only read it.
            Ok(address) => Ok(Some(unsafe { self.device.read(address, 1) }?[0])),
            Err(Error::MissingSymbol { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn set(&self, name: &str, value: u64) -> Result<()> {
        // SAFETY: the variable has room for one word.
        unsafe { self.device.write(self.variable::<u64>(name)?, &[value]) }
    }
}

/// # Safety
/// `cubin` is a whole file of machine code.
unsafe fn load_image(device: &Device, cubin: &[u8]) -> Result<Handle> {
    let (_entered, mut handle) =
        (device.gpu_context("it has no modules")?.enter()?, ptr::null_mut());
    // SAFETY: passed on to the caller.
    unsafe { driver::cuModuleLoadData(&mut handle, cubin.as_ptr().cast()) }?;
    Ok(handle)
}

impl Drop for Module {
    fn drop(&mut self) {
        if self.owned {
            let _ = self.device.synchronize();
            let _entered = self.device.enter();
            // SAFETY: this value loaded the module, and none of its kernels still runs.
            let _ = unsafe { driver::cuModuleUnload(self.handle) };
        }
    }
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Grid {
    /// Thread blocks, in x, y and z.
    pub blocks: [u32; 3],
    /// Threads in each block, in x, y and z.
    pub threads: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
}

impl Grid {
    /// As in `kernel<<<blocks, threads>>>`.
    pub fn new(blocks: u32, threads: u32) -> Self {
        Self { blocks: [blocks, 1, 1], threads: [threads, 1, 1], shared_bytes: 0 }
    }
}

/// An entry point of a [`Module`]. [`Heap::launch`](crate::Heap::launch) runs one to its end.
#[derive(Clone, Copy, Debug)]
pub struct Kernel<'module> {
    module: &'module Module,
    function: Handle,
    /// With its name, if we have seen its PTX.
    needs: Option<(&'module String, &'module Needs)>,
}

// SAFETY: the driver lets any thread launch a function.
unsafe impl Send for Kernel<'_> {}
// SAFETY: as above, also at the same time.
unsafe impl Sync for Kernel<'_> {}

impl Kernel<'_> {
    /// Queues the kernel and returns before it has run. A kernel of [`Module::load`] refuses
    /// arguments of the wrong number or size, and finds no heap if the bound one has been dropped.
    ///
    /// A buffer or heap of another device, or a `&&` reference to one, is refused too. After its
    /// heap's drop, a kernel that can allocate is named on standard error, unless it allocates only
    /// through function pointers. A kernel with no heap runs, since it may handle failure. If it
    /// panics, the error says that the module has no heap.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters in number and layout, and the memory and heaps
    /// that it uses stay alive until it has finished. It does not overlap another thread's
    /// [`trim`](crate::Heap::trim), [`reserve`](crate::Heap::reserve) or reset of those heaps.
    pub unsafe fn launch_async(
        &self,
        stream: &Stream,
        grid: Grid,
        arguments: &[&dyn KernelArgument],
    ) -> Result<()> {
        let device = self.module.device();
        device.expect_same(stream.device(), "the kernel and the stream")?;
        let parameters = argument::parameters(device, arguments)?;
        if let Some((name, needs)) = self.needs {
            argument::check_sizes(name, needs, &parameters)?;
            if needs.uses_bound_heap {
                self.module.unbind_dropped_heap(name)?;
            }
        }
        let _entered = device.enter()?;
        let mut pointers: Vec<_> = parameters.iter().map(|each| each.as_ptr()).collect();
        let Grid { blocks, threads, .. } = grid;
        // SAFETY: the driver copies the arguments before it returns; the rest is the caller's.
        unsafe {
            driver::cuLaunchKernel(
                self.function,
                blocks[0],
                blocks[1],
                blocks[2],
                threads[0],
                threads[1],
                threads[2],
                grid.shared_bytes,
                stream.as_raw(),
                pointers.as_mut_ptr(),
                ptr::null_mut(),
            )
        }
    }
}
