//! Compiles each group of jobs to a module, and lists them in `$OUT_DIR/groups.rs`.
//!
//! If `WARPSLAB_ARCHS` names architectures, such as `80 90`, it also assembles for each.

use std::{env, error::Error, fs};

use warpslab_build::{PtxBuilder, assemble};

const ALWAYS: [&str; 2] = ["faults", "numbers"];
const BY_FEATURE: [&str; 5] = ["collections", "crates", "json", "regex", "text"];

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
    Ok(fs::write(format!("{out_dir}/groups.rs"), format!("&[{list}]"))?)
}
