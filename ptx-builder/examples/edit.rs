//! The scripts' way to `warpslab_build::edit`. It reads PTX on standard input.

use std::error::Error;
use std::io::{self, Write};

use warpslab_build::edit::{self, Header, Version};

const USAGE: &str = "usage: edit COMMAND <PTX
  import-default-heap       the allocator, with that variable left for another module to define
  dropin                    the allocator as CUDA's malloc and free
  for-toolkit VERSION ARCH  the PTX as a toolkit of that PTX version reads it, as in 8.4 90
  register-flag VERSION     the flag that such a toolkit needs for it, if any";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let ptx = || io::read_to_string(io::stdin());
    let output = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["import-default-heap"] => edit::importing_default_heap(&ptx()?),
        ["dropin"] => edit::as_dropin(&ptx()?),
        ["for-toolkit", version, arch] => {
            edit::for_toolkit(&ptx()?, Header { arch: arch.parse()?, version: parse(version)? })
        }
        ["register-flag", version] => edit::limit_by_flag(&ptx()?, parse(version)?)
            .map_or(String::new(), |registers| format!("-maxrregcount={registers}\n")),
        _ => {
            eprintln!("{USAGE}");
            std::process::exit(2);
        }
    };
    Ok(io::stdout().write_all(output.as_bytes())?)
}

fn parse(version: &str) -> Result<Version, Box<dyn Error>> {
    let (major, minor) = version.split_once('.').ok_or("a PTX version is like 8.4")?;
    Ok((major.parse()?, minor.parse()?))
}
