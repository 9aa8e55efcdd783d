//! Tests of whole heaps, written once and run on the CPU (`cpu.rs`) and on the GPU (`gpu.rs`).

/// Declares a module's `TESTS`.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: super::Tests = &[$((concat!(module_path!(), "::", stringify!($test)), $test)),*];
    };
}

mod allocation;
mod cache_cap;
mod capacity;
mod checked;
#[cfg(feature = "cuda")]
mod cust;
#[cfg(feature = "cuda")]
mod cust_launcher;
mod driver;
mod exhaustion;
mod fault;
mod gather;
mod growth;
mod leaks;
mod linking;
mod map;
mod misuse;
mod placement;
mod rig;
mod sharing;
mod stack;
mod statistics;
mod whole_card;

use std::{env, process::ExitCode};

use libtest_mimic::{Arguments, Completion, Trial};
use rig::Rig;
use warpslab::{Device, Error};

const WHOLE_CARD: &str = "WARPSLAB_TEST_WHOLE_CARD";

pub type Tests = &'static [(&'static str, fn(&Rig))];

pub const ON_BOTH: &[Tests] = &[
    allocation::TESTS,
    cache_cap::TESTS,
    capacity::TESTS,
    checked::TESTS,
    exhaustion::TESTS,
    gather::TESTS,
    growth::TESTS,
    leaks::TESTS,
    map::TESTS,
    misuse::TESTS,
    placement::TESTS,
    sharing::TESTS,
    stack::TESTS,
    statistics::TESTS,
];

// Only `gpu.rs` uses it. Allowed here alone, so that a test that its list leaves out is dead code.
#[allow(dead_code)]
pub const ON_GPU: &[Tests] = &[
    #[cfg(feature = "cuda")]
    cust::TESTS,
    driver::TESTS,
    fault::TESTS,
    linking::TESTS,
    whole_card::TESTS,
];

pub fn main(open: fn() -> warpslab::Result<Device>, groups: &[&[Tests]]) -> ExitCode {
    let mut arguments = Arguments::from_args();
    let device = match open() {
        Ok(device) => Ok(device),
        Err(error @ Error::NoGpu(_)) => Err(error.to_string()),
        Err(error) => panic!("{error}"),
    };
    if device.as_ref().is_ok_and(Device::is_gpu) {
        // Some tests measure the card's free memory.
        arguments.test_threads.get_or_insert(1);
    }
    let is_child = env::var_os(rig::CHILD_VARIABLE).is_some();
    let tests = groups.iter().copied().flatten().copied().flatten();
    let trials = tests.map(|&(path, test)| {
        let name = path.split_once("suite::").map_or(path, |(_, name)| name);
        let device = device.clone();
        Trial::ignorable_test(name, move || match device {
            Ok(_) if name.starts_with("whole_card::") && env::var_os(WHOLE_CARD).is_none() => {
                Ok(Completion::ignored_with(format!("{WHOLE_CARD} is not set")))
            }
            Ok(device) => {
                test(&Rig::new(device, name, is_child));
                Ok(Completion::Completed)
            }
            Err(reason) => Ok(Completion::ignored_with(reason)),
        })
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}
