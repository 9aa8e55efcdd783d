//! Gathers each number's prime factors and Roman numeral from the kernel in `kernels/`.

extern crate alloc;

#[path = "../kernels/src/numbers.rs"]
mod numbers;

use std::ops::Range;

use numbers::{factors, roman};
use warpslab::{Device, DeviceBuffer, Grid, Heap, List, Module, Result, Stream};

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));
const NUMBERS: u32 = 64 * 1024;

fn main() -> std::result::Result<(), String> {
    run().map_err(|error| error.to_string())
}

fn run() -> Result<()> {
    let device = Device::gpu(0)?;
    let (heap, stream) = (Heap::new(&device)?, Stream::new(&device)?);
    let module = Module::load(&device, PTX)?;
    heap.bind(&module)?;

    let primes = DeviceBuffer::<List<u32>>::zeroed(&device, NUMBERS as usize)?;
    let names = DeviceBuffer::<List<u8>>::zeroed(&device, NUMBERS as usize)?;
    let (kernel, grid) = (module.kernel("describe")?, Grid::new(NUMBERS / 256, 256));
    // SAFETY: the arguments are the kernel's, and it writes a list of its own in every row.
    let (primes, names) = unsafe {
        kernel.launch_async(&stream, grid, &[&heap, &primes, &names])?;
        (heap.gather(&stream, &primes)?, heap.gather(&stream, &names)?)
    };

    let values = primes.values_to_vec()?;
    for (number, row) in (0..).zip(rows(&primes.offsets_to_vec()?)) {
        assert!(values[row].iter().copied().eq(factors(number)), "the factors of {number}");
    }
    let text = names.values_to_vec()?;
    for (number, row) in (0..).zip(rows(&names.offsets_to_vec()?)) {
        assert_eq!(&text[row], roman(number).as_bytes());
    }
    assert_eq!(heap.statistics()?.live_chunks, 0);
    println!("{} factors and {} letters match the CPU's", values.len(), text.len());
    Ok(())
}

fn rows(offsets: &[i64]) -> impl Iterator<Item = Range<usize>> {
    offsets.windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
}
