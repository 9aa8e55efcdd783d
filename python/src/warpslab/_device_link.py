"""Run by `gcc -wrapper` as `_device_link.py TOOLS LIBRARY LINKER ARGUMENT...`.

It links the device code of the objects among the arguments with the library, and then runs the host's
linker with the result added.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

# Leads `Heap.bind` to the extension's module.
_ANCHOR = """
__global__ void warpslab_internal_anchor() {}

extern "C" int warpslab_internal_extension_function(int device, cudaFunction_t* function) {
  int current;
  cudaError_t code = cudaGetDevice(&current);
  if (!code) code = cudaSetDevice(device);
  if (code) return code;
  code = cudaGetFuncBySymbol(function, (const void*)warpslab_internal_anchor);
  cudaSetDevice(current);
  return code;
}
"""


def _architectures(tools: Path, path: str) -> set[str]:
    listing = subprocess.run([tools / "cuobjdump", "--list-elf", path], capture_output=True)
    return set(re.findall(r"\.sm_(\w+)\.cubin", listing.stdout.decode(errors="replace")))


def link(tools: Path, library: str, command: list[str], folder: Path) -> None:
    found = {path: _architectures(tools, path) for path in command[1:] if path.endswith(".o")}
    objects = [path for path, architectures in found.items() if architectures]
    if not objects:
        sys.exit("warpslab: the extension has no CUDA source that was compiled to machine code")
    nvcc = [str(tools / "nvcc"), "-Xcompiler=-fPIC"]
    nvcc += [f"-gencode=arch=compute_{a},code=sm_{a}" for a in sorted(found[objects[0]])]

    source, anchor, linked = (str(folder / name) for name in ("anchor.cu", "anchor.o", "linked.o"))
    Path(source).write_text(_ANCHOR)
    subprocess.run([*nvcc, "-dc", source, "-o", anchor], check=True)
    subprocess.run([*nvcc, "-dlink", *objects, anchor, library, "-o", linked], check=True)
    after = command.index(objects[-1]) + 1
    subprocess.run([*command[:after], anchor, linked, library, *command[after:]], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try:
            link(Path(sys.argv[1]), sys.argv[2], sys.argv[3:], Path(scratch))
        except subprocess.CalledProcessError as error:
            sys.exit(error.returncode)
