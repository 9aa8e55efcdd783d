//! Host memory that a running kernel can reach.

use std::{
    slice,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use super::pages::Pages;
use crate::{
    driver::{self, Device, host_pointer},
    error::Result,
};

/// Words shared by the host and a device, zero at first.
///
/// The process owns the memory and only lends it to the driver. So it stays readable after a
/// kernel has faulted, and even after `cudaDeviceReset`, which frees what the driver allocated.
#[derive(Debug)]
pub(crate) struct SharedPage {
    device: Device,
    pages: Pages,
    words: usize,
    device_address: u64,
    /// The driver's number for the loan, which it never reuses.
    loan: Mutex<Option<u64>>,
}

impl SharedPage {
    pub fn new(device: &Device, words: usize) -> Result<Self> {
        let mut page = Self::unpinned(device, words)?;
        page.pin()?;
        page.device_address = page.address_on(device)?;
        Ok(page)
    }

    /// Words that cost nothing until they are touched or [pinned](Self::pin). Kernels cannot use them.
    pub fn unpinned(device: &Device, words: usize) -> Result<Self> {
        let pages = Pages::committed((words * size_of::<u64>()).next_multiple_of(4096) as u64)?;
        let (device, device_address) = (device.clone(), pages.address);
        Ok(Self { device, device_address, pages, words, loan: Mutex::default() })
    }

    /// Lends the words to the driver, if that has not been done, so that streams can copy them.
    pub fn pin(&self) -> Result<()> {
        let mut loan = self.loan.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(_entered) = self.device.enter()?.filter(|_| loan.is_none()) {
            // SAFETY: the pages stay mapped until `drop` has unregistered them.
            *loan = Some(unsafe { self.register() }?);
        }
        Ok(())
    }

    /// Lends a CPU device's words to a GPU, without keeping that GPU's context alive, and gives their
    /// address there. A new context finds them zero again.
    ///
    /// # Safety
    /// The value is never dropped.
    pub unsafe fn lend_while_context_lives(&self, device: &Device) -> Result<u64> {
        let mut loan = self.loan.lock().unwrap_or_else(PoisonError::into_inner);
        let entered = device.enter()?;
        if entered.is_some() && (loan.is_none() || self.loan_now().ok() != *loan) {
            // Relaxed: no kernel can reach the words yet, and a launch orders them before it.
            self.words().iter().for_each(|word| word.store(0, Relaxed));
            // SAFETY: the caller keeps the pages mapped.
            *loan = Some(unsafe { self.register() }?);
        }
        self.address_on(device)
    }

    /// Makes a loan to the current context.
    ///
    /// # Safety
    /// The pages stay mapped until it ends.
    unsafe fn register(&self) -> Result<u64> {
        self.pages.keep_from_children();
        let (memory, flags) = (
            host_pointer(self.pages.address).cast(),
            driver::CU_MEMHOSTREGISTER_PORTABLE | driver::CU_MEMHOSTREGISTER_DEVICEMAP,
        );
        // SAFETY: passed on to the caller.
        unsafe { driver::cuMemHostRegister_v2(memory, self.pages.bytes(), flags) }?;
        self.loan_now()
    }

    fn address_on(&self, device: &Device) -> Result<u64> {
        let mut address = self.pages.address;
        if let Some(_entered) = device.enter()? {
            let memory = host_pointer(self.pages.address).cast();
            // SAFETY: writes one address.
            unsafe { driver::cuMemHostGetDevicePointer_v2(&mut address, memory, 0) }?;
        }
        Ok(address)
    }

    /// Whether the driver has forgotten the words, as it does when their context ends. Asking needs
    /// no context.
    pub fn is_forgotten(&self) -> bool {
        let loan = *self.loan.lock().unwrap_or_else(PoisonError::into_inner);
        loan.is_some() && self.loan_now().ok() != loan
    }

    fn loan_now(&self) -> Result<u64> {
        let mut id = 0u64;
        // SAFETY: writes one integer.
        unsafe {
            driver::cuPointerGetAttribute(
                (&raw mut id).cast(),
                driver::CU_POINTER_ATTRIBUTE_BUFFER_ID,
                self.pages.address,
            )
        }?;
        Ok(id)
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the pages are aligned, initialised, and only ever accessed atomically.
        unsafe { slice::from_raw_parts(host_pointer(self.pages.address).cast(), self.words) }
    }

    /// Where kernels find the first word.
    pub fn device_address(&self) -> u64 {
        self.device_address
    }
}

impl Drop for SharedPage {
    fn drop(&mut self) {
        let is_lent = self.loan.get_mut().is_ok_and(|loan| loan.is_some());
        if is_lent && let Ok(Some(_entered)) = self.device.enter() {
            // SAFETY: pairs with the registration in `pin`.
            let _ = unsafe { driver::cuMemHostUnregister(host_pointer(self.pages.address).cast()) };
        }
    }
}
