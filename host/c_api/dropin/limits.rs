//! `cudaLimitMallocHeapSize` and `cudaLimitStackSize`, kept as CUDA's heap would keep them.

use std::sync::OnceLock;

use super::heaps;
use crate::{
    Device, Heap, Result, c_api::status::guarded, driver::stack, say::say, settings::read_switch,
    units::Bytes,
};

/// The size of CUDA's heap in a program that sets none.
const DEFAULT_HEAP_SIZE: u64 = 8 << 20;

#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_heap_size_is_cap() -> bool {
    static IS_CAP: OnceLock<bool> = OnceLock::new();
    *IS_CAP.get_or_init(|| read_switch("WARPSLAB_HEAP_SIZE_IS_CAP"))
}

pub(super) fn make_heap(device: &Device, heap_size: u64) -> Result<Heap> {
    let mut builder = Heap::builder(device).hope_for(heap_size);
    if warpslab_internal_heap_size_is_cap() {
        builder = builder.limit_for_usable(heap_size);
    }
    let heap = builder.build()?;
    promise(&heap, heap_size);
    Ok(heap)
}

fn promise(heap: &Heap, heap_size: u64) {
    let shortfall = match heap.upkeep().promise(heap_size) {
        _ if heap_size == DEFAULT_HEAP_SIZE => return,
        Ok(()) if heap_size <= heap.limit() => return,
        Ok(()) => format!("the heap's limit is {:#}", Bytes(heap.limit())),
        Err(error) => format!(
            "the heap has only {}, metadata included: {error}",
            Bytes(heap.committed_bytes())
        ),
    };
    let (device, asked) = (heap.device(), Bytes(heap_size));
    say(format_args!("{device}: cudaLimitMallocHeapSize is {asked:#}, but {shortfall}"));
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_heap_size_was_set(heap_size: u64) {
    guarded(|| {
        let Some(heap) = heaps::of_current_context() else { return Ok(()) };
        let heap = heap.handle.read();
        if warpslab_internal_heap_size_is_cap() {
            say(format_args!(
                "{}: cudaLimitMallocHeapSize was set after the first launch, too late for \
                 WARPSLAB_HEAP_SIZE_IS_CAP, so the heap's limit stays {:#}",
                heap.device(),
                Bytes(heap.limit())
            ));
        }
        promise(&heap, heap_size);
        Ok(())
    });
}

fn add_stack_share(just_set: bool) {
    let added = stack::add_share(just_set).or_else(|error| {
        if heaps::warpslab_internal_give_back() { stack::add_share(just_set) } else { Err(error) }
    });
    if let Err(error) = added {
        stack::say_it_failed(&error);
    }
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_keep_stack_share() {
    guarded(|| {
        add_stack_share(false);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_stack_size_was_set(needs_share: bool) {
    guarded(|| {
        if needs_share || stack::was_ever_shared() {
            add_stack_share(true);
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_without_stack_share(limit: usize) -> usize {
    stack::without_share(limit)
}
