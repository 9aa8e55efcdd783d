//! A heap's memory, and the host's changes to it.
//!
//! | Module | Job |
//! |---|---|
//! | `placement` | fitting a heap into its addresses |
//! | `leases`, `validate` | reading metadata, on any platform |
//! | `image` | the host's copy of the metadata |
//! | `journal`, `seen` | the log that kernels write, and what the host has taken from it |
//! | `quarantine` | a checked heap's list of freed chunks |
//! | `exit` | knowing that the process or a plug-in is ending |
//! | `granules` | which slabs have memory |
//! | `growth` | answering kernels that ask for more |
//! | `give_back` | returning unused memory while kernels may run |
//! | `service` | the threads that do those two |
//! | `storage`, `assembly` | holding all of that for one heap, and making it |
//! | `upkeep` | reserve, trim and reset |

pub(crate) mod assembly;
mod exit;
mod give_back;
pub(crate) mod granules;
mod growth;
mod image;
mod journal;
pub mod leases;
pub(crate) mod placement;
pub(crate) mod quarantine;
pub(crate) mod seen;
mod service;
mod storage;
mod upkeep;
pub mod validate;

#[cfg(feature = "c-api")]
pub(crate) use self::exit::pause_for_unloading;
pub(crate) use self::{exit::is_exiting, service::note_launch, storage::Storage, upkeep::Upkeep};
