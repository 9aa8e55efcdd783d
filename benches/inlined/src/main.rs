//! Prints the kernels of the benchmark's `inlined` workload, which is skipped without them.
//!
//! They need `rust-src`, and must come from the same checkout as the command. They have `PtxBuilder`'s
//! default limit of 64 registers, where the linked functions have 48.
//!
//! ```sh
//! mkdir -p target
//! cargo run -p warpslab-bench-inlined > target/inlined.ptx
//! cargo bench -- --rust-kernels target/inlined.ptx
//! ```

fn main() {
    print!("{}", include_str!(concat!(env!("OUT_DIR"), "/inlined.ptx")));
}
