//! What is measured. A case is one process of `benches/workloads/main.cu`.

use std::fmt;

use clap::ValueEnum;

/// The cells that the headline ratio is the geometric mean of.
pub const STANDARD_CELLS: [(&str, u64); 12] = [
    ("fixed", 16),
    ("fixed", 64),
    ("fixed", 256),
    ("fixed", 1024),
    ("fixed", 4096),
    ("shuffled", 64),
    ("mixed", 4096),
    ("mixed_pow2", 4096),
    ("sparse", 64),
    ("churn", 64),
    ("churn_mixed", 1024),
    ("latency", 64),
];

/// Long kernels on heaps that have aged.
pub const SERVICE_CELLS: [(&str, u64); 8] = [
    ("aged", 64),
    ("aged", 256),
    ("aged_mixed", 4096),
    ("scratch", 4096),
    ("keepers", 4096),
    ("light", 4096),
    ("lists", 4096),
    ("buffers", 8 << 20),
];

/// The two heaps of `heap_sweep`, in MiB.
pub const SWEPT_HEAPS: [u64; 2] = [2 << 10, 20 << 10];

const HEAP_MIB: u64 = 8 << 10;
const FILLED_HEAP_MIB: u64 = 2 << 10;

/// How warpslab's heap differs from the fixed one that other allocators get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Variant {
    Usual,
    /// It is told no size, and grows.
    Growing,
    /// The slab cache holds nothing.
    NoCache,
    /// Every slab's bitmap is zeroed when it is opened.
    NoSkip,
}

impl Variant {
    /// What this adds to the allocator's label.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Usual => "",
            Self::Growing => "-growing",
            Self::NoCache => "-no-cache",
            Self::NoSkip => "-no-skip",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub suite: &'static str,
    pub workload: &'static str,
    pub size: u64,
    pub heap_mib: u64,
    pub variant: Variant,
}

impl Case {
    /// The cases that any of `names` selects, or all of them if there are no names.
    pub fn select(names: &[String]) -> anyhow::Result<Vec<Self>> {
        let mut cases = Self::all();
        if let Some(unknown) = names.iter().find(|name| !cases.iter().any(|c| c.is_named(name))) {
            let mut known: Vec<_> = cases.iter().map(|c| format!("  {:12} {c}", c.suite)).collect();
            known.sort();
            known.dedup();
            anyhow::bail!(
                "no suite or workload is named {unknown:?}; there are\n{}",
                known.join("\n")
            );
        }
        cases.retain(|case| names.is_empty() || names.iter().any(|name| case.is_named(name)));
        Ok(cases)
    }

    /// Whether CUDA's own `malloc` ends it in about a second. The others take it minutes.
    pub fn is_small(&self) -> bool {
        self.suite == "applications"
            || matches!(
                (self.workload, self.size),
                ("sparse" | "latency" | "large", _) | ("fixed", 64)
            )
    }

    /// Whether it fits in the heap although nothing is reused within a round.
    pub fn needs_no_reuse(&self) -> bool {
        (self.suite == "standard" || self.workload == "lists") && !self.is_ours_only()
    }

    /// Whether it measures a feature that only warpslab has.
    pub fn is_ours_only(&self) -> bool {
        self.suite == "features" || self.variant != Variant::Usual
    }

    fn is_named(&self, name: &str) -> bool {
        [self.suite, self.workload, &self.to_string()].contains(&name)
    }

    fn all() -> Vec<Self> {
        let mut cases = Vec::new();
        let mut add = |suite, heap_mib, variant, cells: &[(&'static str, u64)]| {
            let case = |&(workload, size)| Self { suite, workload, size, heap_mib, variant };
            cases.extend(cells.iter().map(case));
        };
        let usual = Variant::Usual;
        for variant in [usual, Variant::Growing] {
            add("standard", HEAP_MIB, variant, &STANDARD_CELLS);
            add("service", HEAP_MIB, variant, &SERVICE_CELLS);
        }
        add("limits", HEAP_MIB, usual, &[64 << 10, 1 << 20, 16 << 20].map(|size| ("large", size)));
        add("limits", FILLED_HEAP_MIB, usual, &[64, 1050, 4096].map(|size| ("utilization", size)));
        add("limits", FILLED_HEAP_MIB, usual, &[("survivors", 64), ("exhausted", 4096)]);
        add("limits", FILLED_HEAP_MIB, usual, &[("crowded", 64), ("crowded", 256)]);
        add("limits", FILLED_HEAP_MIB, usual, &[("fill_sizes", 0), ("registers", 0)]);
        add("sweeps", HEAP_MIB, usual, &[("size_sweep", 0), ("thread_sweep", 64)]);
        for heap_mib in SWEPT_HEAPS {
            add("sweeps", heap_mib, usual, &[("heap_sweep", 64)]);
        }
        add("applications", FILLED_HEAP_MIB, usual, &[("tape", 0), ("graph", 0), ("strings", 0)]);
        for variant in [usual, Variant::NoCache, Variant::NoSkip] {
            add("features", HEAP_MIB, variant, &[("reuse", 0)]);
        }
        add("features", HEAP_MIB, usual, &[("inlined", 0)]);
        cases
    }
}

/// `fixed:64`, or the workload alone if it takes no size.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.size {
            0 => f.write_str(self.workload),
            size => write!(f, "{}:{size}", self.workload),
        }
    }
}
