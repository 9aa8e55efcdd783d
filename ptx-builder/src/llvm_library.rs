//! Finds the LLVM that rustc runs on. A distribution's rustc has it outside its sysroot, and a
//! sysroot such as `/usr` may hold other versions.

use std::error::Error;
use std::ffi::{OsStr, c_uint};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use libloading::Library;

/// LLVM itself, and rustc's driver, which depends on it or contains it.
const PREFIXES: [&str; 2] = ["libLLVM", "librustc_driver-"];

/// Loads, for good, a library with the C interface of that LLVM.
pub(crate) fn open(rustc: &OsStr, sysroot: &Path) -> Result<&'static Library, Box<dyn Error>> {
    // glibc's loader then names each library that it starts, behind any proxy or wrapper.
    let output = Command::new(rustc).arg("-vV").env("LD_DEBUG", "libs").output()?;
    let [facts, trace] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    let version = facts.lines().find_map(|line| line.strip_prefix("LLVM version: "));
    let version = version.ok_or("`rustc -vV` names no LLVM")?;

    let folder = sysroot.join("lib");
    let in_sysroot = fs::read_dir(&folder).into_iter().flatten().flatten().map(|file| file.path());
    let mut cause = format!("rustc was not seen to load it, and it is not in {}", folder.display());
    for path in candidates(started(&trace)).chain(candidates(in_sysroot.collect())) {
        match open_version(&path, version) {
            Ok(library) => return Ok(Box::leak(Box::new(library))),
            Err(error) => cause = format!("{}: {error}", path.display()),
        }
    }
    Err(cause.into())
}

fn started(trace: &str) -> Vec<PathBuf> {
    trace.lines().filter_map(|line| Some(line.split_once("calling init: ")?.1.into())).collect()
}

fn candidates(files: Vec<PathBuf>) -> impl Iterator<Item = PathBuf> {
    PREFIXES.into_iter().flat_map(move |prefix| {
        let has_prefix = move |name: &OsStr| name.to_string_lossy().starts_with(prefix);
        files.clone().into_iter().filter(move |file| file.file_name().is_some_and(has_prefix))
    })
}

fn open_version(path: &Path, wanted: &str) -> Result<Library, Box<dyn Error>> {
    type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);

    let [mut major, mut minor, mut patch] = [0; 3];
    // SAFETY: it is a library of the toolchain, and the signature is that of the `llvm-c` headers.
    let library = unsafe {
        let library = Library::new(path)?;
        library.get::<GetVersion>("LLVMGetVersion")?(&mut major, &mut minor, &mut patch);
        library
    };
    match format!("{major}.{minor}.{patch}") {
        found if found == wanted => Ok(library),
        found => Err(format!("it is LLVM {found}, and rustc's is {wanted}").into()),
    }
}
