//! Each thread parses one order with unmodified serde_json, and lists its items.
#![no_std]

#[cfg(feature = "cuda-malloc")]
mod cuda_malloc;

use serde_json::Value;
use warpslab_device::{HeapRef, List, Vector, kernel, thread_index};

/// Adds the name and a semicolon for each item whose count is not 0, or `?` if this is no order.
pub fn list_items(document: &[u8], names: &mut impl Extend<u8>) {
    let order: Value = serde_json::from_slice(document).unwrap_or_default();
    let Some(items) = order["items"].as_array() else { return names.extend(*b"?") };
    for item in items.iter().filter(|item| item["count"] != 0) {
        names.extend(item["name"].as_str().unwrap_or_default().bytes().chain(*b";"));
    }
}

kernel! {
    /// Document `i` is `text[offsets[i]..offsets[i + 1]]`.
    unsafe fn parse(
        heap: HeapRef,
        text: *const u8,
        offsets: *const usize,
        rows: *mut List<u8>,
        count: usize,
    ) {
        let row = thread_index();
        if row < count {
            // SAFETY: there are `count + 1` rising offsets into the text.
            let document = unsafe {
                let (start, end) = (*offsets.add(row), *offsets.add(row + 1));
                core::slice::from_raw_parts(text.add(start), end - start)
            };
            let mut names = Vector::with_capacity(heap, 32);
            list_items(document, &mut names);
            // SAFETY: there are `count` rows, and this one is the thread's own.
            unsafe { rows.add(row).write(names.into()) };
        }
    }
}
