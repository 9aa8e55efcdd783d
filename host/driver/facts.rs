//! What a device is.

use std::fmt;

use crate::{
    error::{Error, Result},
    units::Bytes,
};

/// A description of a [`Device`](crate::Device) at one moment.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct DeviceFacts {
    /// The card's name, or `CPU`.
    pub name: String,
    /// Major and minor; `None` on the CPU.
    pub compute_capability: Option<(u32, u32)>,
    /// The newest CUDA version that the driver supports, major and minor; `None` on the CPU.
    pub driver_version: Option<(u32, u32)>,
    /// Multiprocessors, or the CPU's hardware threads.
    pub multiprocessors: u32,
    /// All of the device's memory.
    pub total_bytes: u64,
    /// The memory that no program holds.
    pub free_bytes: u64,
}

impl DeviceFacts {
    pub(super) fn of_cpu() -> Result<Self> {
        let mut system = sysinfo::System::new().map_err(|error| Error::Os {
            action: "read the size of host memory",
            cause: std::io::Error::other(error.to_string()),
        })?;
        system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            name: "CPU".into(),
            compute_capability: None,
            driver_version: None,
            multiprocessors: threads as u32,
            total_bytes: system.total_memory(),
            free_bytes: system.available_memory(),
        })
    }

    /// Refuses, with both figures, a need that is larger than the free memory.
    pub(crate) fn expect_room(&self, what: &str, needed: u64) -> Result<()> {
        if needed <= self.free_bytes {
            return Ok(());
        }
        Err(Error::OutOfMemory {
            what: what.into(),
            source_name: format!("the {} ({} in all)", self.name, Bytes(self.total_bytes)),
            needed,
            available: self.free_bytes,
        })
    }
}

impl fmt::Display for DeviceFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.name)?;
        match self.compute_capability.zip(self.driver_version) {
            Some(((major, minor), (cuda_major, cuda_minor))) => write!(
                f,
                "compute capability {major}.{minor}, driver for CUDA {cuda_major}.{cuda_minor}, \
                 {} multiprocessors",
                self.multiprocessors
            )?,
            None => write!(f, "{} threads", self.multiprocessors)?,
        }
        let (free, total) = (Bytes(self.free_bytes), Bytes(self.total_bytes));
        write!(f, ", {free} of {total} free")
    }
}
