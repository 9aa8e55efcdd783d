//! Gathering lists, and the columns that it gives.

use std::{ffi::c_void, ptr};

use warpslab_device::internals::ElementType;

use super::{
    Handle, Out,
    status::{Status, guarded, required},
    with_heap,
};
use crate::{Column, Error, Stream};

/// `warpslab_column`.
struct ColumnHandle {
    column: Column<c_void>,
    element_bytes: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_gather(
    handle: Option<&Handle>,
    lists: *mut c_void,
    rows: u64,
    element: u32,
    stream: *mut c_void,
    column: Out<*mut ColumnHandle>,
) -> Status {
    let result = column.map(|column| column.write(ptr::null_mut()));
    with_heap(handle, |heap| {
        let result = required(result, "the result pointer")?;
        let element = ElementType::from_raw(element).ok_or_else(|| {
            Error::InvalidArgument(format!("{element:#x} is not a WARPSLAB_TYPE(kind, bytes)"))
        })?;
        // SAFETY: the caller meets the header's terms.
        let column = unsafe {
            heap.gather_as(&Stream::from_raw(heap.device(), stream), lists as u64, rows, element)
        }?;
        let element_bytes = element.bytes() as usize;
        *result = Box::into_raw(Box::new(ColumnHandle { column, element_bytes }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_free_lists(
    handle: Option<&Handle>,
    lists: *mut c_void,
    rows: u64,
    stream: *mut c_void,
) -> Status {
    // SAFETY: the caller meets the header's terms.
    with_heap(handle, |heap| unsafe {
        heap.free_lists(&Stream::from_raw(heap.device(), stream), lists as u64, rows as usize)
    })
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_column_value_count(handle: Option<&ColumnHandle>) -> u64 {
    handle.map_or(0, |handle| handle.column.value_count() as u64)
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_column_offsets(handle: Option<&ColumnHandle>) -> *mut i64 {
    handle.map_or(0, |handle| handle.column.offsets_address()) as *mut i64
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_column_values(handle: Option<&ColumnHandle>) -> *mut c_void {
    handle.map_or(0, |handle| handle.column.values_address()) as *mut c_void
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_column_read(
    handle: Option<&ColumnHandle>,
    offsets: *mut u8,
    values: *mut u8,
) -> Status {
    guarded(|| {
        let ColumnHandle { column, element_bytes } = required(handle, "the column")?;
        column.wait()?;
        let arrays = [
            (offsets, column.offsets_address(), 8 * (column.rows() + 1)),
            (values, column.values_address(), element_bytes * column.value_count()),
        ];
        for (to, from, bytes) in arrays.into_iter().filter(|(to, ..)| !to.is_null()) {
            // SAFETY: the column owns the source, and the caller has room for it.
            unsafe { column.device().read_into(from, to, bytes) }?;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_column_destroy(handle: *mut ColumnHandle) {
    guarded(|| {
        if !handle.is_null() {
            // SAFETY: it is a box from `warpslab_gather`, and this is its last use.
            drop(unsafe { Box::from_raw(handle) });
        }
        Ok(())
    });
}
