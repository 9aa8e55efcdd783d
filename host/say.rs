//! Messages on standard error.

use std::{fmt::Display, io::Write};

/// Unlike `eprintln!`, this cannot panic when standard error is closed.
pub(crate) fn say(text: impl Display) {
    let _ = std::io::stderr().write_all(format!("warpslab: {text}\n").as_bytes());
}
