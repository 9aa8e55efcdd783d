# Each need_* function makes one tool usable, installing it in $TOOLS if the machine lacks it.
#
# $TOOLS is .tools/, or WARPSLAB_TOOLS. conda-forge is reached through micromamba, mamba or conda.
# WARPSLAB_RUST_SRC names the `library` folder of a rust-src that lies outside the toolchain.

TOOLS=$(realpath -m "${WARPSLAB_TOOLS:-.tools}")
CUDA_RELEASE=13.0
OLDEST_CUDA=12.4

have() {
    command -v "$1" >/dev/null
}

# conda_install FOLDER PACKAGE...: fails if no conda client is present or the install fails.
conda_install() {
    local prefix=$TOOLS/$1 client
    shift
    for client in micromamba mamba conda; do
        have $client || continue
        echo "installing $* from conda-forge in $prefix" >&2
        mkdir -p "$TOOLS"
        $client create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$@" >&2
        return
    done
    return 1
}

# pip_install FOLDER PACKAGE...: fails if pip is missing or the install fails.
pip_install() {
    python3 -m pip --version &>/dev/null || return
    echo "installing ${*:2} with pip in $TOOLS/$1" >&2
    python3 -m pip install --quiet --disable-pip-version-check --upgrade --target "$TOOLS/$1" "${@:2}" >&2
}

# Arranges NVIDIA's wheels as a toolkit in $TOOLS/cuda.
install_cuda_wheels() {
    # cuobjdump has wheels only for later releases.
    pip_install cuda-wheels nvidia-{nvvm,cuda-{nvcc,crt,runtime,cccl}}=="$CUDA_RELEASE.*" \
        nvidia-cuda-{cuobjdump,nvdisasm}=="${CUDA_RELEASE%.*}.*" || return
    local root=$TOOLS/cuda-wheels/nvidia/cu${CUDA_RELEASE%.*}
    ln -sfn lib "$root/lib64"
    ln -sf "libcudart.so.${CUDA_RELEASE%.*}" "$root/lib/libcudart.so"
    # No wheel has a stub of the driver to link against, so its functions are taken from the header.
    mkdir -p "$root/lib/stubs"
    cc -E -D__CUDA_API_VERSION_INTERNAL "$root/include/cuda.h" | grep -oP '\bcu[A-Z]\w+(?= *\()' | sort -u |
        sed 's/.*/int &() { return 34; }/' | cc -x c - -shared -fPIC -Wl,-soname,libcuda.so.1 -o "$root/lib/stubs/libcuda.so" || return
    rm -rf "$TOOLS/cuda"
    ln -s "${root#"$TOOLS/"}" "$TOOLS/cuda"
}

need_rust() {
    have cargo || die "Rust is missing: install it from https://rustup.rs"
    have cc || die "a C linker is missing: install gcc"
}

rust_library() {
    echo "${WARPSLAB_RUST_SRC:-$(rustc --print sysroot)/lib/rustlib/src/rust/library}"
}

# Makes build.rs compile the device crate rather than use the copies in ptx/.
need_rust_src() {
    need_rust
    export WARPSLAB_PTX=${WARPSLAB_PTX:-fresh}
    [[ -d $(rust_library)/core ]] && return
    local release
    release=$(rustc --version | cut -d' ' -f2)
    # conda-forge comes first: it leaves the toolchain alone, and rustup stalls when it is offline.
    if compgen -G "$TOOLS/rustsrc/conda-meta/rust-src-$release-*" >/dev/null ||
        { rm -rf "$TOOLS/rustsrc" && conda_install rustsrc --no-deps "rust-src=$release"; }; then
        export WARPSLAB_RUST_SRC=$TOOLS/rustsrc/lib/rustlib/src/rust/library
    else
        timeout 120 rustup component add rust-src ||
            die "the source of Rust $release is missing: run 'rustup component add rust-src'"
    fi
}

# conda_install_cuda FOLDER RELEASE
conda_install_cuda() {
    conda_install "$1" "cuda-version=$2" cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev \
        cuda-cudart-static cuda-driver-dev_linux-64 cuda-cuobjdump cuda-nvdisasm
}

# Puts nvcc, ptxas, nvlink and cuobjdump on the PATH, and lets the `cuda` feature link.
# WARPSLAB_CUDA chooses the toolkit: by its folder, or by a release such as 12.4, which is fetched.
need_cuda() {
    have g++ || die "nvcc needs a host compiler: install g++"
    local root=$TOOLS/cuda chosen=${WARPSLAB_CUDA:-}
    if [[ $chosen =~ ^[0-9]+\.[0-9]+$ ]]; then
        root=$TOOLS/cuda-$chosen
        [[ -x $root/bin/nvcc ]] || conda_install_cuda "cuda-$chosen" "$chosen" ||
            die "cannot fetch CUDA $chosen with micromamba, mamba or conda: set WARPSLAB_CUDA to a toolkit's folder"
    elif [[ $chosen ]]; then
        root=$(realpath -m "$chosen")
        [[ -x $root/bin/nvcc ]] || die "WARPSLAB_CUDA is '$chosen': give a folder that has bin/nvcc, or a release such as 12.4"
    elif [[ ! -x $root/bin/nvcc ]] && have nvcc && have cuobjdump; then
        root=$(dirname "$(dirname "$(command -v nvcc)")")
    elif [[ ! -x $root/bin/nvcc ]]; then
        conda_install_cuda cuda $CUDA_RELEASE || install_cuda_wheels ||
            die "nvcc is missing: put the CUDA $CUDA_RELEASE toolkit on the PATH, or install" \
                "pip, micromamba, mamba or conda, with which this script fetches it"
    fi
    export PATH=$root/bin:$PATH CUDA_LIBRARY_PATH=$root
}

# The release of the toolkit on the PATH, such as 12.4.
cuda_release() {
    nvcc --version | grep -oP 'release \K[0-9.]+'
}

need_cmake() {
    PATH=$PATH:$TOOLS/cmake/bin
    { have cmake && have pkg-config && have make; } || conda_install cmake cmake pkg-config make ||
        die "cmake, make or pkg-config is missing: install them"
}

need_cbindgen() {
    need_rust
    local release=0.29.4
    PATH=$TOOLS/cbindgen/bin:$PATH
    [[ $(cbindgen --version 2>&1) != "cbindgen $release" ]] || return 0
    echo "installing cbindgen with Cargo in $TOOLS/cbindgen" >&2
    cargo install --quiet --debug --locked --config profile.dev.debug=false --root "$TOOLS/cbindgen" cbindgen@$release
}

need_clang() {
    PATH=$PATH:$TOOLS/clang/bin
    have clang++ || conda_install clang clangxx || die "clang++ is missing: install it"
}

need_mpicxx() {
    PATH=$PATH:$TOOLS/mpi/bin
    have mpicxx || conda_install mpi mpich || die "mpicxx is missing: install MPICH or Open MPI"
    # conda-forge's would call a compiler of its own.
    export MPICH_CXX=g++
}

# The path of the NVIDIA driver's library; fails if there is none.
driver_library() {
    PATH=$PATH:/sbin ldconfig -p | awk '$1 == "libcuda.so.1" && !found++ { print $NF } END { exit !found }'
}

have_gpu() {
    driver_library >/dev/null && nvidia-smi -L 2>/dev/null | grep GPU >/dev/null
}

# Lets the `cuda` feature link against the driver, with no toolkit.
need_driver_link() {
    mkdir -p "$TOOLS/driver/lib64"
    ln -sf "$(driver_library)" "$TOOLS/driver/lib64/libcuda.so"
    export CUDA_LIBRARY_PATH=${CUDA_LIBRARY_PATH:-$TOOLS/driver}
}
