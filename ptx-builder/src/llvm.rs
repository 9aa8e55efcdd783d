//! Compiles edited IR to PTX. rustc reads no IR, so this calls the C interface of rustc's own LLVM.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::Mutex;
use std::{ptr, slice};

use libloading::Library;

use crate::repair::LLVM_OPTION;
use crate::toolchain::{CODEGEN_FLAGS, TARGET};

type Handle = *mut c_void;

const AGGRESSIVE: c_int = 3;
const DEFAULT: c_int = 0;
const ASSEMBLY: c_int = 0;

/// Links the modules and compiles them as rustc would. `library` is, or depends on, LLVM.
pub(crate) fn compile(
    library: &Library,
    modules: [&str; 2],
) -> Result<String, Box<dyn std::error::Error>> {
    // LLVM's options and list of targets are global.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    macro_rules! call {
        ($name:ident($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {
            library.get::<unsafe extern "C" fn($($type),*) $(-> $result)?>(stringify!($name))?($($argument),*)
        };
    }
    let [cpu, features] = CODEGEN_FLAGS.map(|flag| flag.split_once('=').unwrap_or_default().1);
    let (triple, cpu, features) =
        (CString::new(TARGET)?, CString::new(cpu)?, CString::new(features)?);
    let option = CString::new(LLVM_OPTION)?;
    let mut message = ptr::null_mut::<c_char>();
    let check = |failed: c_int, message: *mut c_char| match (failed, message.is_null()) {
        (0, _) => Ok(()),
        (_, true) => Err("the modules do not link".to_owned()),
        // SAFETY: LLVM's messages are C strings.
        _ => Err(unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned()),
    };

    // SAFETY: the signatures are those of the `llvm-c` headers. Each handle comes from a call that
    // succeeded, and is not used after the call that consumes it.
    unsafe {
        call!(LLVMInitializeNVPTXTargetInfo());
        call!(LLVMInitializeNVPTXTarget());
        call!(LLVMInitializeNVPTXTargetMC());
        call!(LLVMInitializeNVPTXAsmPrinter());
        let arguments = [c"warpslab-build".as_ptr(), option.as_ptr()];
        call!(LLVMParseCommandLineOptions(2 => c_int, arguments.as_ptr() => *const *const c_char,
            c"".as_ptr() => *const c_char));
        let context = call!(LLVMContextCreate() -> Handle);
        let mut parsed = [ptr::null_mut(); 2];
        for (text, module) in modules.into_iter().zip(&mut parsed) {
            let buffer = call!(LLVMCreateMemoryBufferWithMemoryRangeCopy(
                text.as_ptr() => *const u8, text.len() => usize, c"module".as_ptr() => *const c_char) -> Handle);
            let failed = call!(LLVMParseIRInContext(context => Handle, buffer => Handle,
                module => *mut Handle, &mut message => *mut *mut c_char) -> c_int);
            check(failed, message)?;
        }
        let [module, other] = parsed;
        check(call!(LLVMLinkModules2(module => Handle, other => Handle) -> c_int), message)?;

        let (mut target, mut output) = (ptr::null_mut(), ptr::null_mut());
        let failed = call!(LLVMGetTargetFromTriple(triple.as_ptr() => *const c_char,
            &mut target => *mut Handle, &mut message => *mut *mut c_char) -> c_int);
        check(failed, message)?;
        let machine = call!(LLVMCreateTargetMachine(target => Handle, triple.as_ptr() => *const c_char,
            cpu.as_ptr() => *const c_char, features.as_ptr() => *const c_char,
            AGGRESSIVE => c_int, DEFAULT => c_int, DEFAULT => c_int) -> Handle);
        let failed = call!(LLVMTargetMachineEmitToMemoryBuffer(machine => Handle, module => Handle,
            ASSEMBLY => c_int, &mut message => *mut *mut c_char, &mut output => *mut Handle) -> c_int);
        check(failed, message)?;

        let start = call!(LLVMGetBufferStart(output => Handle) -> *const u8);
        let bytes = call!(LLVMGetBufferSize(output => Handle) -> usize);
        let ptx = String::from_utf8_lossy(slice::from_raw_parts(start, bytes)).into_owned();
        call!(LLVMDisposeMemoryBuffer(output => Handle));
        call!(LLVMDisposeTargetMachine(machine => Handle));
        call!(LLVMContextDispose(context => Handle));
        Ok(ptx)
    }
}
