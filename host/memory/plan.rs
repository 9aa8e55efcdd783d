//! A program's memory needs, checked before any of them is allocated.

use std::fmt;

use crate::{
    driver::{Device, DeviceFacts},
    error::Result,
    units::Bytes,
};

/// Named regions that a program means to allocate.
///
/// ```
/// use warpslab::{Device, MemoryPlan};
///
/// let plan = MemoryPlan::new().region("weights", 8 << 20).region("heap", 4 << 20);
/// println!("{}", plan.check(&Device::cpu())?);
/// # Ok::<(), warpslab::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct MemoryPlan {
    regions: Vec<(String, u64)>,
}

impl MemoryPlan {
    /// A plan with no regions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a region.
    #[must_use]
    pub fn region(mut self, name: impl Into<String>, bytes: u64) -> Self {
        self.regions.push((name.into(), bytes));
        self
    }

    /// The sum of the regions, or `u64::MAX` if that overflows.
    pub fn total_bytes(&self) -> u64 {
        let sizes = self.regions.iter().map(|&(_, bytes)| bytes);
        sizes.fold(0, u64::saturating_add)
    }

    /// Compares the plan with what the device has free now, and reserves nothing.
    /// Overcommitment gives [`Error::OutOfMemory`](crate::Error::OutOfMemory), naming each region.
    pub fn check(&self, device: &Device) -> Result<CheckedPlan> {
        let facts = device.facts()?;
        let regions: Vec<_> = (self.regions.iter())
            .map(|(name, bytes)| format!("{name} {}", Bytes(*bytes)))
            .collect();
        let what = format!("the memory plan ({})", regions.join(", "));
        facts.expect_room(&what, self.total_bytes())?;
        let plan = self.clone();
        Ok(CheckedPlan { plan, facts })
    }
}

/// A plan that fits. It prints as a table, beside the device's free memory.
#[derive(Clone, Debug)]
pub struct CheckedPlan {
    plan: MemoryPlan,
    facts: DeviceFacts,
}

impl CheckedPlan {
    /// The free memory that the plan leaves.
    pub fn spare_bytes(&self) -> u64 {
        self.facts.free_bytes - self.plan.total_bytes()
    }
}

impl fmt::Display for CheckedPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sums = [
            ("planned".into(), self.plan.total_bytes()),
            ("free".into(), self.facts.free_bytes),
            ("spare".into(), self.spare_bytes()),
        ];
        let rows = || self.plan.regions.iter().chain(&sums);
        let width = rows().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        write!(f, "Memory plan for {}", self.facts.name)?;
        rows().try_for_each(|(name, bytes)| write!(f, "\n  {name:width$}  {:>10}", Bytes(*bytes)))
    }
}
