//! The panic handler of Rust kernel crates. The first thread to panic writes a record to host
//! memory, which outlives the fault, and then traps.
//!
//! Formatting calls through pointers, and CUDA cannot size the stack of a kernel that does. So only
//! the feature `panic-messages` formats.

use core::arch::{asm, global_asm};
use core::panic::PanicInfo;
use core::sync::atomic::Ordering::Relaxed;

use super::panic_record::{CALLER, END, PLACE, TEXT, TEXT_BYTES};
use super::{Native, Platform, Update};

/// How long other panicking threads let the first one write, since a trap would end it too.
const PATIENCE_NS: u64 = 200_000_000;

// The record's address, which the host sets, and the number of panics so far.
global_asm!(
    ".weak .const .align 8 .u64 warpslab_panic_record;",
    ".weak .global .align 8 .u64 warpslab_panics;"
);

#[panic_handler]
fn report(info: &PanicInfo) -> ! {
    let (record, panics): (usize, usize);
    // SAFETY: the symbols are declared above. The host keeps the record alive, if it gives one.
    // Relaxed: the count only picks the writer.
    unsafe {
        asm!("ld.const.u64 {}, [warpslab_panic_record];", out(reg64) record, options(pure, nomem));
        asm!("mov.u64 {}, warpslab_panics;", out(reg64) panics, options(pure, nomem));
        if record != 0 {
            match Native::update(panics, Update::Add, 1, Relaxed) {
                0 => Record { address: record, text_bytes: 0 }.fill(info),
                _ => wait_for_the_writer(),
            }
        }
    }
    Native::trap()
}

/// Bounded, since the writer itself comes here if its message panics.
fn wait_for_the_writer() {
    let start = Native::now();
    while Native::now().wrapping_sub(start) < PATIENCE_NS {
        Native::pause(100);
    }
}

/// A live [`panic_record`](super::panic_record) that no other thread writes.
struct Record {
    address: usize,
    text_bytes: usize,
}

impl Record {
    fn fill(mut self, info: &PanicInfo) {
        for (index, value) in Native::thread_indices().as_flattened().iter().enumerate() {
            self.set(CALLER + index, (*value).into());
        }
        if let Some(location) = info.location() {
            self.set(PLACE, location.line().into());
            self.set(PLACE + 1, location.column().into());
            self.append(location.file());
        }
        // The place is published first, in case formatting the message faults.
        self.append("\0");
        self.publish();
        self.append_message(info);
        #[cfg(feature = "global-allocator")]
        self.note_a_missing_heap();
        self.publish();
    }

    /// Not inlined: `warpslab-build` knows by this name that the look at the heap is no use of it.
    #[cfg(feature = "global-allocator")]
    #[inline(never)]
    fn note_a_missing_heap(&mut self) {
        if super::default_heap() == 0 {
            self.append("\nThe module has no heap, so every allocation fails: call `Heap::bind`.");
        }
    }

    #[cfg(feature = "panic-messages")]
    fn append_message(&mut self, info: &PanicInfo) {
        let _ = core::fmt::write(self, format_args!("{}", info.message()));
    }

    #[cfg(not(feature = "panic-messages"))]
    fn append_message(&mut self, info: &PanicInfo) {
        const HINT: &str = "(for its message, turn on warpslab-device's feature `panic-messages`)";
        self.append(info.message().as_str().unwrap_or(HINT));
    }

    /// Adds as much as fits.
    #[inline(never)]
    fn append(&mut self, text: &str) {
        for byte in text.bytes().take(TEXT_BYTES - self.text_bytes) {
            let place = self.address + 8 * TEXT + self.text_bytes;
            // SAFETY: the byte lies in the record's text, which is ours.
            unsafe { (place as *mut u8).write_volatile(byte) };
            self.text_bytes += 1;
        }
    }

    fn publish(&self) {
        // Pairs with the host's acquire of the end.
        Native::flush_to_host();
        self.set(END, self.text_bytes as u64);
        Native::flush_to_host();
    }

    fn set(&self, word: usize, value: u64) {
        // SAFETY: the record is alive, and every caller names one of its words.
        unsafe { Native::store_to_host(self.address + 8 * word, value) }
    }
}

#[cfg(feature = "panic-messages")]
impl core::fmt::Write for Record {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        self.append(text);
        // An error stops a long message early.
        if self.text_bytes < TEXT_BYTES { Ok(()) } else { Err(core::fmt::Error) }
    }
}
