//! The 64-bit words of host memory in which a kernel leaves its panic, by index.

/// How many bytes of the text are written. It is 0 until a thread has panicked, and written last.
pub const END: usize = 0;
/// The block's three indices, and then the thread's.
pub const CALLER: usize = 1;
/// The line, and then the column.
pub const PLACE: usize = 7;
/// The file's name, a zero byte, and as much of the message as fits.
pub const TEXT: usize = 9;
/// The room for that text.
pub const TEXT_BYTES: usize = 2048;
/// The record's length.
pub const WORDS: usize = TEXT + TEXT_BYTES / 8;
