//! The allocator's share of a context's stack limit.
//!
//! CUDA sizes a kernel's stack itself, unless the kernel recurses or hides its callees. Then the
//! limit applies, and has to cover the allocator too. Raising it waits for running kernels and takes
//! hundreds of MiB, so it is raised only for code that needs it, or that we have not seen.
//!
//! | The code is | The limit is raised |
//! |---|---|
//! | Linked by nvcc, `Module::link` or `warpslab.cupy` | If a recursive kernel can reach the allocator |
//! | A program with only PTX, or compressed machine code, as with `-G` | Always |
//! | Loaded by `Module::load` | To an estimate, for kernels that need one |
//! | Any other module that is bound | Always; for Rust kernels, to the largest of their estimates |
//! | Never seen by warpslab | When the program first gets a heap's kernel argument, if warpslab has inspected no code by then or `warpslab_ptx()` was called. With Rust's feature `cuda`, and for Python's `heap.ref`, always. |

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak},
};

use super::{capture, context::Context, fault_notes};
use crate::{
    driver,
    error::{Error, Result},
    say::say,
};

/// The stack that CUDA gives a thread when the compiler could not work out its need.
const DEFAULT_BYTES: usize = 1024;
/// `WARPSLAB_STACK_BYTES` of `warpslab.h`.
const SHARE_BYTES: usize = 1280;

struct State {
    /// The limits that we have set, in any context. One that comes back, as when a library restores
    /// what it saved, has our share already.
    limits_with_share: BTreeSet<usize>,
    /// Those of them that came of an estimate.
    estimated_limits: BTreeSet<usize>,
    has_seen_code: bool,
    /// Some code that needs the share may get any heap's handle, in a way that we do not see.
    any_handle_needs_share: bool,
    /// The contexts whose heaps' handles the program has.
    lenders: Vec<Weak<Context>>,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State {
        limits_with_share: BTreeSet::new(),
        estimated_limits: BTreeSet::new(),
        has_seen_code: false,
        // The program's modules are then `cust`'s.
        any_handle_needs_share: cfg!(feature = "cuda"),
        lenders: Vec::new(),
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For code that needs no share, or that we ask for one when it is bound or launched.
pub(crate) fn note_code_that_asks_for_itself() {
    state().has_seen_code = true;
}

/// For code that may need the share, and that the program launches with any handle it has.
#[cfg(feature = "c-api")]
pub(crate) fn note_code_that_needs_a_share() {
    let lenders = {
        let mut state = state();
        state.any_handle_needs_share = true;
        std::mem::take(&mut state.lenders)
    };
    lenders.iter().filter_map(Weak::upgrade).for_each(|context| reserve_or_say(&context));
}

pub(crate) fn before_lending_a_heap(context: &Arc<Context>) {
    context.has_lent_a_heap.call_once(|| {
        let mut state = state();
        if state.has_seen_code && !state.any_handle_needs_share {
            state.lenders.retain(|lender| lender.strong_count() > 0);
            return state.lenders.push(Arc::downgrade(context));
        }
        drop(state);
        reserve_or_say(context);
    });
}

/// On a card too full for it, kernels whose need is known still run.
pub(super) fn reserve_or_say(context: &Context) {
    if let Err(error) = reserve(context, 0) {
        say_it_failed(&error);
    }
}

pub(crate) fn say_it_failed(error: &Error) {
    static TOLD: Once = Once::new();
    TOLD.call_once(|| {
        say(format_args!(
            "cudaLimitStackSize could not be raised for malloc, so a kernel that recurses may run \
             out of stack: {error}"
        ));
    });
}

/// As [`reserve`], for a need that is only an estimate.
pub(crate) fn reserve_estimate(context: &Context, frame_bytes: usize) -> Result<()> {
    fault_notes::note_estimated_stack();
    let _entered = context.enter()?;
    let is_too_low = current_limit()? < frame_bytes + DEFAULT_BYTES + SHARE_BYTES;
    if is_too_low {
        // The change waits for running kernels too, but might lock out their growth.
        // SAFETY: takes no arguments.
        unsafe { driver::cuCtxSynchronize() }?;
    }
    reserve(context, frame_bytes)?;
    if is_too_low {
        let raised = current_limit()?;
        state().estimated_limits.insert(raised);
    }
    Ok(())
}

/// As [`reserve_estimate`], unless the program has chosen a limit of its own.
pub(crate) fn offer_estimate(context: &Context, frame_bytes: usize) -> Result<()> {
    fault_notes::note_estimated_stack();
    let (_entered, limit) = (context.enter()?, current_limit()?);
    let is_chosen =
        without_share(limit) != DEFAULT_BYTES && !state().estimated_limits.contains(&limit);
    if is_chosen { Ok(()) } else { reserve_estimate(context, frame_bytes) }
}

/// Adds the share to a limit that lacks it, and leaves it room for `frame_bytes` and CUDA's default.
pub(crate) fn reserve(context: &Context, frame_bytes: usize) -> Result<()> {
    let (_entered, limit) = (context.enter()?, current_limit()?);
    let wanted = without_share(limit).max(frame_bytes + DEFAULT_BYTES) + SHARE_BYTES;
    if limit >= wanted {
        return Ok(());
    }
    set_with_share(wanted).map_err(|error| name_the_cure(error, wanted))
}

fn name_the_cure(error: Error, bytes: usize) -> Error {
    const TOO_LARGE: [i32; 2] =
        [driver::CUDA_ERROR_INVALID_VALUE, driver::CUDA_ERROR_OUT_OF_MEMORY];

    let Error::Cuda(mut cause) = error else { return error };
    if TOO_LARGE.contains(&cause.code) {
        cause.description += &format!(
            "\nThere is no room for a stack of {bytes} bytes for every thread that the GPU can hold. \
             Free some of its memory, or reserve the stack before a heap takes that. A Rust kernel \
             needs less without large local arrays, recursion, trait objects, formatting and the \
             feature `panic-messages`."
        );
    }
    cause.into()
}

/// Adds the share to the current context's limit, unless it has it. A limit that the program has
/// `just_set` never has.
#[cfg(feature = "c-api")]
pub(crate) fn add_share(just_set: bool) -> Result<()> {
    /// Or two threads might each add one.
    static ADDING: Mutex<()> = Mutex::new(());

    let _adding = ADDING.lock().unwrap_or_else(PoisonError::into_inner);
    let limit = current_limit()?;
    if !just_set && without_share(limit) != limit {
        return Ok(());
    }
    set_with_share(limit + SHARE_BYTES)
}

/// A limit as the program knows it.
pub(crate) fn without_share(limit: usize) -> usize {
    if state().limits_with_share.contains(&limit) { limit - SHARE_BYTES } else { limit }
}

/// Whether any code has needed the share so far.
#[cfg(feature = "c-api")]
pub(crate) fn was_ever_shared() -> bool {
    !state().limits_with_share.is_empty()
}

fn current_limit() -> Result<usize> {
    let mut bytes = 0;
    // SAFETY: writes one integer.
    unsafe { driver::cuCtxGetLimit(&mut bytes, driver::CU_LIMIT_STACK_SIZE) }?;
    Ok(bytes)
}

fn set_with_share(bytes: usize) -> Result<()> {
    // SAFETY: takes no pointers.
    capture::relaxed(|| unsafe { driver::cuCtxSetLimit(driver::CU_LIMIT_STACK_SIZE, bytes) })?;
    // The driver rounds it up.
    let rounded = current_limit()?;
    state().limits_with_share.insert(rounded);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::error::CudaError;

    #[test]
    fn a_stack_that_does_not_fit_names_its_size_and_keeps_the_code() {
        let full = CudaError { call: "cuCtxSetLimit", code: 2, description: String::new() };
        let error = super::name_the_cure(full.into(), 6400);
        assert_eq!(error.cuda_code(), Some(2));
        assert!(error.to_string().contains("stack of 6400 bytes"), "{error}");
    }

    #[test]
    fn the_header_gives_the_same_stack() {
        let definition = format!("#define WARPSLAB_STACK_BYTES {}\n", super::SHARE_BYTES);
        assert!(include_str!("../../include/warpslab.h").contains(&definition));
    }
}
