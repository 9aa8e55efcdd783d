//! The log that kernels write, and what the host has taken from it.

use std::sync::{
    Mutex, MutexGuard, PoisonError,
    atomic::Ordering::{Acquire, Relaxed},
};

use warpslab_device::internals::{LAYOUT_VERSION, log};

use super::seen::{SeenFailures, SeenMisuses};
use crate::{
    driver::Device,
    error::{Error, Result},
    memory::shared_page::SharedPage,
};

#[derive(Debug)]
pub(crate) struct Journal {
    log: SharedPage,
    /// The largest heap that the device had room for when this one was made.
    pub room_at_creation: u64,
    failures: Mutex<SeenFailures>,
    misuses: Mutex<SeenMisuses>,
}

impl Journal {
    pub fn new(device: &Device, committed_bytes: u64) -> Result<Self> {
        Ok(Self {
            log: SharedPage::new(device, log::WORDS + 1)?,
            room_at_creation: device.facts()?.free_bytes + committed_bytes,
            failures: Mutex::default(),
            misuses: Mutex::default(),
        })
    }

    /// Where kernels find the log.
    pub fn device_address(&self) -> u64 {
        self.log.device_address()
    }

    /// Where device code of another layout version writes that version: the word after the log.
    pub fn stranger_address(&self) -> u64 {
        self.device_address() + (log::WORDS * size_of::<u64>()) as u64
    }

    /// Fails once for the calls that such code has made, all of which it refused.
    pub fn expect_no_stranger(&self) -> Result<()> {
        // Relaxed: the version is all there is to read.
        match self.log.words()[log::WORDS].swap(0, Relaxed) {
            0 => Ok(()),
            version => Err(Error::InvalidArgument(format!(
                "a kernel got null because its allocator has layout version {version}, and this \
                 library has {LAYOUT_VERSION}: build both from one release of warpslab"
            ))),
        }
    }

    /// The record at `index`, if one has been written.
    pub fn record<const N: usize>(&self, index: usize) -> Option<[u64; N]> {
        // Acquire: pairs with the fence before the device's store of the first word.
        let record = std::array::from_fn(|offset| self.log.words()[index + offset].load(Acquire));
        Some(record).filter(|record| record[0] != 0)
    }

    /// Relaxed: the next launch orders it before the device's next record.
    pub fn erase(&self, index: usize) {
        self.log.words()[index].store(0, Relaxed);
    }

    pub fn misuses(&self) -> MutexGuard<'_, SeenMisuses> {
        self.misuses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn failures(&self) -> MutexGuard<'_, SeenFailures> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
