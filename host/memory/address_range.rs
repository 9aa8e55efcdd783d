//! Reserved addresses, with memory behind only some of them.

use std::{collections::BTreeMap, ptr};

use super::pages::Pages;
use crate::{
    driver::{self, Access, AllocationProperties, Device, Location, context::Context},
    error::Result,
};

/// The granularity of every card so far. The CPU uses it too, so that the two give the same figures.
const USUAL_GRANULARITY: u64 = 2 << 20;

/// A range of a device's addresses. Offsets and lengths are multiples of its granularity.
#[derive(Debug)]
pub(crate) struct AddressRange {
    device: Device,
    start: u64,
    bytes: u64,
    granularity: u64,
    /// The length of the mapping at each offset. The driver unmaps only whole mappings.
    mappings: BTreeMap<u64, u64>,
    cpu_pages: Option<Pages>,
}

impl AddressRange {
    pub fn is_supported(device: &Device) -> Result<bool> {
        device.context().map_or(Ok(true), |context| {
            Ok(context
                .attribute(driver::CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)?
                != 0)
        })
    }

    /// Reserves at least `bytes`, aligned to the granularity and to `alignment`, a power of two.
    pub fn reserve(device: &Device, bytes: u64, alignment: u64) -> Result<Self> {
        let granularity = device.context().map_or(Ok(USUAL_GRANULARITY), granularity)?;
        let alignment = alignment.max(granularity);
        let bytes = bytes.next_multiple_of(granularity);
        let (mut start, mut cpu_pages) = (0, None);
        if let Some(_entered) = device.enter()? {
            // SAFETY: writes one address.
            unsafe {
                driver::cuMemAddressReserve(&mut start, bytes as usize, alignment as usize, 0, 0)
            }?;
        } else {
            let pages = cpu_pages.insert(Pages::reserved(bytes + alignment)?);
            start = pages.address.next_multiple_of(alignment);
        }
        Ok(Self {
            device: device.clone(),
            start,
            bytes,
            granularity,
            mappings: BTreeMap::new(),
            cpu_pages,
        })
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn granularity(&self) -> u64 {
        self.granularity
    }

    /// Puts memory with any contents behind consecutive parts that have none, one mapping for each
    /// of `lengths`. Works while a kernel runs.
    ///
    /// Gives the bytes committed, which are fewer if a part after the first fails.
    pub fn commit(&mut self, offset: u64, lengths: impl IntoIterator<Item = u64>) -> Result<u64> {
        let mut end = offset;
        for bytes in lengths {
            match self.map(end, bytes) {
                Ok(()) => end += bytes,
                Err(error) if end == offset => return Err(error),
                Err(_) => break,
            }
        }
        if let Some(context) = self.device.context().filter(|_| end > offset)
            // SAFETY: all of it has just been mapped.
            && let Err(error) = unsafe { allow_access(context, self.start + offset, end - offset) }
        {
            while let Some((&mapping, _)) = self.mappings.range(offset..end).next() {
                // SAFETY: it was never accessible.
                unsafe { self.decommit(mapping) }?;
            }
            return Err(error);
        }
        Ok(end - offset)
    }

    fn map(&mut self, offset: u64, bytes: u64) -> Result<()> {
        let last_before_end = self.mappings.range(..offset + bytes).next_back();
        let is_vacant = last_before_end.is_none_or(|(start, length)| start + length <= offset);
        assert!(is_vacant && offset + bytes <= self.bytes);

        let address = self.start + offset;
        // SAFETY: the part is reserved and, as just checked, has no memory yet.
        unsafe {
            match &self.cpu_pages {
                Some(pages) => pages.replace(address, bytes, true),
                None => map(self.context()?, address, bytes as usize),
            }
        }?;
        self.mappings.insert(offset, bytes);
        Ok(())
    }

    /// Gives back the mapping that starts at `offset`, if there is one.
    ///
    /// # Safety
    /// Nothing is using it.
    pub unsafe fn decommit(&mut self, offset: u64) -> Result<()> {
        let Some(&bytes) = self.mappings.get(&offset) else {
            return Ok(());
        };
        let address = self.start + offset;
        let entered = self.device.enter()?;
        // SAFETY: this is one whole mapping, and the caller says that it is unused.
        unsafe {
            match &self.cpu_pages {
                Some(pages) => pages.replace(address, bytes, false),
                None => driver::cuMemUnmap(address, bytes as usize),
            }
        }?;
        drop(entered);
        self.mappings.remove(&offset);
        Ok(())
    }

    fn context(&self) -> Result<&Context> {
        self.device.gpu_context("it has no driver")
    }
}

impl Drop for AddressRange {
    fn drop(&mut self) {
        if self.device.is_gpu() {
            let _entered = self.device.enter();
            // SAFETY: this value made the mappings and the reservation, and its owner has waited
            // for the kernels that used them.
            unsafe {
                for (offset, &bytes) in &self.mappings {
                    let _ = driver::cuMemUnmap(self.start + offset, bytes as usize);
                }
                let _ = driver::cuMemAddressFree(self.start, self.bytes as usize);
            }
        }
    }
}

fn properties(context: &Context) -> AllocationProperties {
    let has_rdma = context
        .attribute(driver::CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)
        .is_ok_and(|has| has != 0);
    AllocationProperties {
        kind: driver::CU_MEM_ALLOCATION_TYPE_PINNED,
        handle_types: 0,
        location: Location { kind: driver::CU_MEM_LOCATION_TYPE_DEVICE, id: context.device },
        win32_metadata: ptr::null_mut(),
        flags: if has_rdma { AllocationProperties::RDMA_CAPABLE } else { 0 },
    }
}

fn granularity(context: &Context) -> Result<u64> {
    let _entered = context.enter()?;
    let mut bytes = 0;
    // SAFETY: writes one integer.
    unsafe {
        driver::cuMemGetAllocationGranularity(
            &mut bytes,
            &properties(context),
            driver::CU_MEM_ALLOC_GRANULARITY_MINIMUM,
        )
    }?;
    Ok(USUAL_GRANULARITY.max(bytes as u64))
}

/// # Safety
/// The addresses are reserved and have no memory.
unsafe fn map(context: &Context, address: u64, bytes: usize) -> Result<()> {
    let _entered = context.enter()?;
    let mut memory = 0;
    // SAFETY: the caller's promise. The mapping keeps the released memory alive until it is
    // unmapped.
    unsafe {
        driver::cuMemCreate(&mut memory, bytes, &properties(context), 0)?;
        let mapped = driver::cuMemMap(address, bytes, 0, memory, 0);
        let _ = driver::cuMemRelease(memory);
        mapped
    }
}

/// Makes any number of consecutive mappings usable.
///
/// # Safety
/// The addresses are mapped.
unsafe fn allow_access(context: &Context, address: u64, bytes: u64) -> Result<()> {
    let _entered = context.enter()?;
    let access = Access {
        location: properties(context).location,
        flags: driver::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    };
    // SAFETY: passed on to the caller.
    unsafe { driver::cuMemSetAccess(address, bytes as usize, &access, 1) }
}
