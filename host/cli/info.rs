//! `warpslab info`

use std::io::Write;

use serde::Serialize;
use warpslab::{Device, DeviceFacts, Error, Settings, internals::Bytes};

#[derive(clap::Args)]
pub struct Info {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    version: &'static str,
    /// `None` stands for the device's memory.
    heap_bytes: Option<u64>,
    cache_cap_bytes: u64,
    checked: bool,
    trap_on_failure: bool,
    gpus: Vec<Gpu>,
    /// Why `gpus` is empty, if it is.
    no_gpu: Option<String>,
    cpu: DeviceFacts,
}

#[derive(Serialize)]
struct Gpu {
    ordinal: u32,
    #[serde(flatten)]
    facts: Option<DeviceFacts>,
    /// Why the card cannot be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Info {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let report = Report::gather()?;
        if self.json {
            writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
        } else {
            report.print(out)?;
        }
        Ok(())
    }
}

impl Report {
    fn gather() -> warpslab::Result<Self> {
        let (count, no_gpu) = match Device::gpu_count() {
            Ok(count) => (count, None),
            Err(Error::NoGpu(reason)) => (0, Some(reason)),
            Err(error) => (0, Some(error.to_string())),
        };
        let describe = |ordinal| {
            let facts = Device::gpu(ordinal).and_then(|device| device.facts());
            Gpu { ordinal, error: facts.as_ref().err().map(Error::to_string), facts: facts.ok() }
        };
        let settings = Settings::get();
        Ok(Self {
            version: env!("CARGO_PKG_VERSION"),
            heap_bytes: settings.heap_bytes,
            cache_cap_bytes: (settings.cache_cap_bytes)
                .unwrap_or(Settings::DEFAULT_CACHE_CAP_BYTES),
            checked: settings.checked,
            trap_on_failure: settings.trap_on_failure,
            gpus: (0..count).map(describe).collect(),
            no_gpu,
            cpu: Device::cpu().facts()?,
        })
    }

    fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        writeln!(out, "warpslab {}", self.version)?;
        if let Some(reason) = &self.no_gpu {
            writeln!(out, "No GPU: {reason}.")?;
        }
        for gpu in &self.gpus {
            let facts = gpu.facts.as_ref().map(DeviceFacts::to_string);
            let text = facts.as_ref().or(gpu.error.as_ref());
            writeln!(out, "GPU {}, {}", gpu.ordinal, text.map_or("", String::as_str))?;
        }
        writeln!(out, "{}", self.cpu)?;
        if self.checked {
            writeln!(out, "Heaps are checked")?;
        }
        if self.trap_on_failure {
            writeln!(out, "A request that fails traps")?;
        }
        match self.heap_bytes {
            Some(bytes) => writeln!(out, "Heap limit: {:#}", Bytes(bytes))?,
            None => writeln!(out, "Heap limit: the device's memory")?,
        }
        match self.cache_cap_bytes {
            0 => writeln!(out, "Cache cap: room for every slab"),
            bytes => writeln!(out, "Cache cap: {:#}", Bytes(bytes)),
        }
    }
}
