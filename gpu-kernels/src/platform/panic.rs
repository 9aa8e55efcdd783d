//! The panic handler of Rust kernel crates. The first thread to panic writes a record to host
//! memory, which outlives the fault, and then traps.

use core::arch::{asm, global_asm};
use core::fmt::{self, Write};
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
            let _ = self.write_str(location.file());
        }
        // The place is published first, in case formatting the message faults.
        let _ = self.write_str("\0");
        self.publish();
        let _ = write!(self, "{}", info.message());
        self.publish();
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

impl Write for Record {
    #[inline(never)]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if self.text_bytes == TEXT_BYTES {
                return Err(fmt::Error);
            }
            let place = self.address + 8 * TEXT + self.text_bytes;
            // SAFETY: the byte lies in the record's text, which is ours.
            unsafe { (place as *mut u8).write_volatile(byte) };
            self.text_bytes += 1;
        }
        Ok(())
    }
}
