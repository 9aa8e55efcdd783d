//! Running warpslab's benchmark program inside a process of this command, which makes its heap.
//!
//! An installed command has no C library for the program to link. The heap is the same either way,
//! and kernels reach it through the same linked C functions.

use std::{
    ffi::{CString, c_char, c_int},
    io::Write,
    path::PathBuf,
    process,
    sync::OnceLock,
};

use anyhow::{Context, ensure};
use libloading::Library;
use warpslab::{Device, Heap, internals::benchmark_handle};

use super::{cases::Variant, program::rust_cubin};

static VARIANT: OnceLock<Variant> = OnceLock::new();
static HEAP: OnceLock<Heap> = OnceLock::new();

/// `bench_host` in `benches/workloads/hosted.cuh`.
#[repr(C)]
struct Host {
    make_heap: extern "C" fn(bytes: u64) -> u64,
    end_round: extern "C" fn(),
    rust_cubin: *const c_char,
}

#[derive(clap::Args)]
pub struct Hosted {
    variant: Variant,
    program: PathBuf,
    /// LABEL WORKLOAD SIZE WARM_ROUNDS HEAP_MIB
    #[arg(num_args = 5, required = true)]
    arguments: Vec<String>,
}

impl Hosted {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        VARIANT.get_or_init(|| self.variant);
        let words = ["program"].into_iter().chain(self.arguments.iter().map(String::as_str));
        let words = words.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let argv: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
        let cubin = CString::new(rust_cubin(&self.program).as_os_str().as_encoded_bytes())?;
        let host = Host { make_heap, end_round, rust_cubin: cubin.as_ptr() };
        // SAFETY: `Compiler::build` made this library, whose two symbols have these types. It stays
        // loaded, since its CUDA runtime has handlers to run at exit.
        let status = unsafe {
            let program = Box::leak(Box::new(Library::new(&self.program)?));
            program.get::<*mut Host>("bench_host")?.write(host);
            let main =
                program.get::<extern "C" fn(c_int, *const *const c_char) -> c_int>("main")?;
            main(argv.len() as c_int, argv.as_ptr())
        };
        ensure!(status == 0, "the program gave status {status}");

        // These show that a feature was on or off, as the label says.
        if self.arguments[1] == "reuse" {
            let counters = HEAP.get().context("the program made no heap")?.statistics()?;
            let point = self.arguments[..3].join(",");
            writeln!(out, "{point},cache_hits,{},,0,0,0,0,", counters.cache_hits)?;
            writeln!(out, "{point},zeroings_skipped,{},,0,0,0,0,", counters.zeroings_skipped)?;
        }
        Ok(())
    }
}

extern "C" fn make_heap(bytes: u64) -> u64 {
    let mut builder = Heap::builder(&or_exit(Device::gpu(0)));
    if VARIANT.get() != Some(&Variant::Growing) {
        builder = builder.limit(bytes).fixed();
    }
    if VARIANT.get() == Some(&Variant::NoCache) {
        // Less than a slab.
        builder = builder.cache_cap(1);
    }
    benchmark_handle(HEAP.get_or_init(|| or_exit(builder.build())))
}

extern "C" fn end_round() {
    if let (Some(Variant::NoSkip), Some(heap)) = (VARIANT.get(), HEAP.get()) {
        // SAFETY: the program has one thread, which is here.
        or_exit(unsafe { heap.forget_zeroed_bitmaps() });
    }
}

fn or_exit<T>(result: warpslab::Result<T>) -> T {
    result.unwrap_or_else(|error| {
        eprintln!("{error}");
        process::exit(3)
    })
}
