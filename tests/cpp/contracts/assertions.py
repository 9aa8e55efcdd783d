"""Prints C++ that compiles only if the headers, the Rust side and the ctypes side agree.

usage: assertions.py ROOT RUST_HEADER, where cbindgen wrote the second. The compiler does the
comparing: this only lists the names.
"""

import ctypes
import re
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HEADERS = ["include/warpslab_host.h", "include/warpslab_list.h", "cpp/internal.h"]
RUST_STRUCTS = {
    "warpslab_options": "Options",
    "warpslab_statistics": "Counters",
    "warpslab_list": "List<int>",
}
PYTHON_ENUMS = {"Status": "", "Flag": "", "ElementKind": "", "Report": "REPORT_"}
C_TYPES = {
    None: "void",
    ctypes.c_char_p: "char*",
    ctypes.c_void_p: "void*",
    ctypes.c_int32: "int32_t",
    ctypes.c_uint32: "uint32_t",
    ctypes.c_uint64: "uint64_t",
}


def names(pattern: str, text: str) -> list[str]:
    """Return what the pattern finds, which must be something."""
    return sorted(set(re.findall(pattern, text))) or sys.exit(f"nothing matches {pattern}")


def headers_against_rust(headers: str, rust: str) -> Iterator[str]:
    """Every function, enumerator and struct of the headers."""
    for function in names(r"\b(warpslab_\w+)\(", headers):
        yield f"SAME_FUNCTION({function}, rust::{function});"
    for constant in names(r"\bWARPSLAB_(\w+) =", headers):
        yield f"SAME_VALUE(WARPSLAB_{constant}, rust::{constant});"
    for fact in names(r"\bk(\w+) =", headers):
        constant = re.sub(r"\B([A-Z])", r"_\1", fact).upper()
        yield f"SAME_VALUE(warpslab_internal::k{fact}, rust::{constant});"
    for struct in names(r"typedef struct (\w+) \{", headers):
        twin = RUST_STRUCTS[struct]
        yield f"SAME_VALUE(sizeof({struct}), sizeof(rust::{twin}));"
        (body,) = names(rf"struct {twin.partition('<')[0]} \{{([^}}]*)", rust)
        for field in names(r"(\w+);", body):
            yield f"SAME_FIELD({struct}, rust::{twin}, {field});"
    yield "SAME_VALUE(WARPSLAB_LIST_SHAPE(1, 0), 1ull << rust::Shape_COUNT_BITS);"
    yield "SAME_VALUE(WARPSLAB_LIST_FAILED, rust::Shape_FAILED);"
    yield "SAME_VALUE(WARPSLAB_LIST_STALE, rust::Shape_STALE);"


def c_type(kind: Any) -> str:
    """Name a ctypes type in C++."""
    if kind in C_TYPES:
        return C_TYPES[kind]
    return kind.__name__ if issubclass(kind, ctypes.Structure) else c_type(kind._type_) + "*"


def python_against_both(abi: dict[str, Any]) -> Iterator[str]:
    """Functions are held to Rust's, since no header has the private ones."""
    fields = abi["Options"]._fields_
    members = "".join(f"{c_type(kind)} {name};" for name, kind in fields)
    yield f"namespace python {{ struct Options {{ {members} }}; }}"
    yield "SAME_VALUE(sizeof(python::Options), sizeof(warpslab_options));"
    for name, _ in fields:
        yield f"SAME_FIELD(python::Options, warpslab_options, {name});"
    for name, (result, *parameters) in abi["SIGNATURES"].items():
        yield f"namespace python {{ {c_type(result)} {name}({', '.join(map(c_type, parameters))}); }}"
        yield f"SAME_FUNCTION(python::{name}, rust::warpslab_{name});"
    constants = {
        "DEVICE_CPU": abi["DEVICE_CPU"],
        "LIST_FAILED": 1 << abi["LIST_FAILED_BIT"],
        "LIST_SHAPE(1, 0)": 1 << abi["LIST_COUNT_BITS"],
        "TYPE(1, 0)": 1 << abi["ELEMENT_SIZE_BITS"],
    }
    for enum, prefix in PYTHON_ENUMS.items():
        constants |= {prefix + member.name: member.value for member in abi[enum]}
    for name, value in constants.items():
        yield f"SAME_VALUE(WARPSLAB_{name}, {value});"


def main(root: Path, rust_header: Path) -> None:
    """Print the program."""
    headers = [root / header for header in HEADERS]
    for header in [*headers, rust_header, Path(__file__).resolve().with_name("same_abi.h")]:
        print(f'#include "{header}"')
    declared = "".join(header.read_text() for header in headers)
    print(*headers_against_rust(declared, rust_header.read_text()), sep="\n")
    print(*python_against_both(runpy.run_path(str(root / "python/src/warpslab/_abi.py"))), sep="\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
