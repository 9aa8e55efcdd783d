//! Compiles each group of jobs to a module, and lists them in `$OUT_DIR/groups.rs`.
//!
//! If `WARPSLAB_ARCHS` names architectures, such as `80 90`, it also assembles for each.

use std::{env, error::Error, fs, process::Command};

use warpslab_build::{PtxBuilder, assemble};

const ALWAYS: [&str; 2] = ["faults", "numbers"];
const BY_FEATURE: [&str; 6] = ["collections", "crates", "json", "messages", "regex", "text"];

/// The jobs that are also compiled whole, which takes seconds for each, by group.
const WHOLE: [(&str, &str); 4] = [
    ("collections", "stable_sort,search_tree,closures"),
    ("crates", "big_integers"),
    ("faults", "one_thread_panics,all_threads_panic"),
    ("messages", "formatted_panic"),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=WARPSLAB_ARCHS");
    let (out_dir, architectures) =
        (env::var("OUT_DIR")?, env::var("WARPSLAB_ARCHS").unwrap_or_default());
    let is_on = |group: &&str| env::var(format!("CARGO_FEATURE_{}", group.to_uppercase())).is_ok();
    let mut list = String::new();
    for group in ALWAYS.into_iter().chain(BY_FEATURE.into_iter().filter(is_on)) {
        let ptx = PtxBuilder::new("jobs").feature(group).build()?;
        fs::write(format!("{out_dir}/{group}.ptx"), &ptx)?;
        let mut machine_code = String::new();
        for architecture in architectures.split_whitespace() {
            let file = format!("{group}.{architecture}.cubin");
            fs::write(format!("{out_dir}/{file}"), assemble(&ptx, architecture.parse()?)?)?;
            machine_code += &format!("include_bytes!({file:?}),");
        }
        list += &format!(
            "Group {{ name: {group:?}, jobs: warpslab_jobs::{group}::JOBS, \
             ptx: include_str!(\"{group}.ptx\"), machine_code: &[{machine_code}] }},"
        );
    }
    if is_on(&"whole") {
        assemble_whole(&out_dir, &architectures)?;
    }
    Ok(fs::write(format!("{out_dir}/groups.rs"), format!("&[{list}]"))?)
}

/// Does ahead of time what the driver does for `cust`'s `from_ptx`, and lists the results in
/// `$OUT_DIR/whole.rs`.
fn assemble_whole(out_dir: &str, architectures: &str) -> Result<(), Box<dyn Error>> {
    let mut list = String::new();
    for (group, jobs) in WHOLE {
        let mut machine_code = String::new();
        for architecture in architectures.split_whitespace() {
            let file = format!("{group}.whole.{architecture}.cubin");
            let mut ptxas = Command::new("ptxas");
            ptxas.current_dir(out_dir).args([&format!("{group}.ptx"), "-e", jobs, "-o", &file]);
            if !ptxas.arg(format!("-arch=sm_{architecture}")).status()?.success() {
                return Err(format!("{ptxas:?} failed").into());
            }
            machine_code += &format!("include_bytes!({file:?}),");
        }
        list.extend(jobs.split(',').map(|job| format!("({job:?}, &[{machine_code}]),")));
    }
    Ok(fs::write(format!("{out_dir}/whole.rs"), format!("&[{list}]"))?)
}
