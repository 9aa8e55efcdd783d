//! Making an empty heap of memory that has been found for it.

use std::{process, sync::Arc, time::Duration};

use warpslab_device::internals::{Setup, geometry::Geometry};

use super::{
    exit,
    granules::Granules,
    growth::Growth,
    image::Image,
    journal::Journal,
    placement::Placement,
    quarantine::QuarantineList,
    service::ServedHeap,
    storage::{Memory, Storage},
};
use crate::{
    driver::{Device, Stream},
    error::{LimitSource, Result},
    memory::{DeviceBuffer, shared_page::SharedPage},
    tool::Tool,
};

const MAILBOX_WORDS: usize = 512;

/// The choices that do not depend on where a heap's memory comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub limit_source: LimitSource,
    pub cache_cap: Option<u64>,
    pub growth_timeout: Duration,
    pub trap_on_failure: bool,
    pub checked: bool,
}

/// The memory that was found.
pub(crate) enum Backing {
    Growing { granules: Granules, reserved_bytes: u64, tool: Option<Tool> },
    Fixed(Option<Arc<DeviceBuffer<u8>>>),
}

impl Storage {
    pub fn assemble(
        device: Device,
        policy: Policy,
        placement: Placement,
        backing: Backing,
    ) -> Result<Self> {
        let Placement { geometry, base, limit } = placement;
        let layout = geometry.layout(base as usize).with_checks(policy.checked);
        let mailbox = Arc::new(SharedPage::new(&device, MAILBOX_WORDS)?);
        let journal =
            Journal::new(&device, if matches!(backing, Backing::Fixed(_)) { limit } else { 0 })?;
        let quarantine = policy.checked.then(|| QuarantineList::new(&device, limit)).transpose()?;
        let setup = Setup {
            quarantine: quarantine.as_ref().map_or(0, |list| list.layout().0),
            log: journal.device_address(),
            stranger: journal.stranger_address(),
            traps_on_failure: policy.trap_on_failure,
            slab_count: geometry.slab_count(),
            cache_slabs: policy.cache_slabs(geometry),
            mailbox: mailbox.device_address(),
            growth_wait_ns: match backing {
                Backing::Growing { tool: None, .. } => {
                    policy.growth_timeout.as_nanos().clamp(1, u64::MAX.into()) as u64
                }
                _ => 0,
            },
        };
        let image = Arc::new(Image::new(&device, geometry, layout, setup)?);
        // SAFETY: nobody has the heap's handle yet.
        let upload = |stream: Stream| unsafe { image.upload_new(&stream) };
        let (memory, tool) = match backing {
            Backing::Growing { granules, reserved_bytes, tool } => {
                let growth = Growth::new(
                    &device,
                    layout,
                    granules,
                    reserved_bytes,
                    mailbox.clone(),
                    image.clone(),
                );
                upload(Stream::new(&device)?)?;
                (Memory::Growing(ServedHeap::new(growth, tool.is_none())?), tool)
            }
            Backing::Fixed(_allocation) => {
                image.format(std::iter::once(0..geometry.slab_count()));
                // After whatever the caller has queued for its buffer there.
                upload(Stream::default_on(&device))?;
                (Memory::Fixed { _allocation }, None)
            }
        };
        if device.is_gpu() {
            exit::watch();
        }
        Ok(Self {
            device,
            geometry,
            layout,
            limit,
            limit_source: policy.limit_source,
            tool,
            process: process::id(),
            memory,
            image,
            mailbox,
            journal: Arc::new(journal),
            quarantine,
        })
    }
}

impl Policy {
    fn cache_slabs(&self, geometry: Geometry) -> u32 {
        let all = geometry.slab_count();
        match self.cache_cap {
            None => geometry.default_cache_slabs(),
            Some(0) => all,
            Some(bytes) => (bytes / geometry.slab_bytes() as u64).min(all.into()) as u32,
        }
    }
}
