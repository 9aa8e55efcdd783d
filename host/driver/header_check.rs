//! Has a C++ compiler compare our functions, constants and structs with `cuda.h`.

use std::{
    fs,
    mem::offset_of,
    process::{Command, Output},
};

use super::{
    constants::ALL_CONSTANTS,
    functions::ALL_FUNCTIONS,
    types::{Access, AllocationProperties, Copy2d, Location, PoolProperties},
};

/// Those that put a result code into words, which are called apart from the rest.
const DESCRIBERS: &[(&str, &[&str])] = &[
    ("cuGetErrorName", &["c_int", "*mut *const c_char"]),
    ("cuGetErrorString", &["c_int", "*mut *const c_char"]),
];

fn assertion(condition: String) -> String {
    format!("static_assert({condition}, \"{condition}\");\n")
}

/// Names the header's struct as ours is named, and compares their sizes and their fields' offsets.
macro_rules! layout {
    ($ours:ident = $theirs:ident { $($($field:ident).+ = $their_field:literal),* $(,)? }) => {{
        let theirs = stringify!($theirs);
        let sizes = [
            format!("sizeof({theirs}) == {}", size_of::<$ours>()),
            format!("alignof({theirs}) == {}", align_of::<$ours>()),
            $(format!("offsetof({theirs}, {}) == {}", $their_field, offset_of!($ours, $($field).+))),*
        ];
        format!("using {} = {theirs};\n", stringify!($ours)) + &sizes.map(assertion).concat()
    }};
}

fn structs() -> String {
    let rdma_offset = offset_of!(AllocationProperties, flags)
        + AllocationProperties::RDMA_CAPABLE.trailing_zeros() as usize / 8;
    [
        layout!(Location = CUmemLocation { kind = "type", id = "id" }),
        layout!(Access = CUmemAccessDesc { location = "location", flags = "flags" }),
        layout!(AllocationProperties = CUmemAllocationProp {
            kind = "type", handle_types = "requestedHandleTypes", location = "location",
            win32_metadata = "win32HandleMetaData", flags = "allocFlags",
        }),
        assertion(format!(
            "offsetof(CUmemAllocationProp, allocFlags.gpuDirectRDMACapable) == {rdma_offset}"
        )),
        layout!(PoolProperties = CUmemPoolProps {
            kind = "allocType", handle_types = "handleTypes", location = "location",
            defaults = "win32SecurityAttributes",
        }),
        layout!(Copy2d = CUDA_MEMCPY2D {
            from.x_and_y = "srcXInBytes", from.memory_type = "srcMemoryType",
            from.host_address = "srcHost", from.device_address = "srcDevice",
            from.array = "srcArray", from.pitch = "srcPitch",
            to.x_and_y = "dstXInBytes", to.memory_type = "dstMemoryType",
            to.host_address = "dstHost", to.device_address = "dstDevice",
            to.array = "dstArray", to.pitch = "dstPitch",
            width_bytes = "WidthInBytes", height = "Height",
        }),
    ]
    .concat()
}

fn constant(&(name, value): &(&str, i64)) -> String {
    assertion(format!("{name} == {value}"))
}

fn in_cpp(rust_type: &str) -> String {
    let target = rust_type.strip_prefix("*mut ").or(rust_type.strip_prefix("*const "));
    target.map_or(rust_type.into(), |target| in_cpp(target) + "*")
}

fn function(&(name, parameters): &(&str, &[&str])) -> String {
    let parameters = Vec::from_iter(parameters.iter().copied().map(in_cpp)).join(", ");
    // We look up the symbol of this very name, so the header must not mean a later version by it.
    format!("#ifdef {name}\n#error {name} names a later version\n#endif\n")
        + &assertion(format!("is_declared_as((void (*)({parameters})) nullptr, {name})"))
}

fn compile(assertions: &str) -> Output {
    let folder = std::env::temp_dir().join(format!("warpslab-header-{}", std::process::id()));
    fs::create_dir(&folder).unwrap();
    let source = [include_str!("header_check.hpp"), &structs(), assertions].concat();
    fs::write(folder.join("check.cpp"), source).unwrap();
    let output =
        Command::new("nvcc").args(["-std=c++17", "-c", "check.cpp"]).current_dir(&folder).output();
    fs::remove_dir_all(folder).unwrap();
    output.expect("nvcc is not on the PATH")
}

#[test]
#[ignore = "needs nvcc: run `./x test driver-header`"]
fn our_declarations_agree_with_cuda_h() {
    let functions = ALL_FUNCTIONS.iter().chain(DESCRIBERS).map(function);
    let output = compile(&String::from_iter(functions.chain(ALL_CONSTANTS.iter().map(constant))));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    for (wrong, complaint) in [
        (constant(&("CU_LIMIT_STACK_SIZE", 1)), "static assertion failed"),
        (function(&("cuMemFree_v2", &["c_uint"])), "static assertion failed"),
        (function(&("cuMemFree_v2", &["u64", "u64"])), "static assertion failed"),
        (function(&("cuDeviceGetCount", &["*mut u64"])), "static assertion failed"),
        (function(&("cuMemFree", &["u64"])), "names a later version"),
    ] {
        let errors = compile(&wrong).stderr;
        assert!(String::from_utf8_lossy(&errors).contains(complaint), "this passed: {wrong}");
    }
}
