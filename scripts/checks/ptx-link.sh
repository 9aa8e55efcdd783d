# Both modules assemble for three generations of GPU, and link with a 1024-thread kernel,
# with no register flag. The drop-in's allocator links with a kernel of 32 registers. The allocator has
# the prototypes of warpslab.h.
need_ptx
need_cuda
for caller in largest_block narrow_caller; do
    nvcc -ptx -rdc=true -I include tests/cpp/$caller.cu -o "$SCRATCH/$caller.ptx"
done

# assemble_and_link ARCH PTX...
assemble_and_link() {
    local arch=$1 module objects=()
    for module in "${@:2}"; do
        objects+=("$SCRATCH/$(basename "$module").cubin")
        ptxas --compile-only -arch "$arch" "$module" -o "${objects[-1]}" || return
    done
    nvlink -arch "$arch" "${objects[@]}" -o "$SCRATCH/linked.cubin"
}

limit=$(sed -n 's/^\.local_maxnreg //p' "$PTX_DIR/warpslab.ptx" | sort -u)
edit_ptx dropin <"$PTX_DIR/warpslab.ptx" >"$SCRATCH/dropin.ptx"
for arch in sm_75 sm_80 sm_90; do
    echo $arch
    assemble_and_link $arch "$PTX_DIR"/{warpslab,kernels}.ptx "$SCRATCH"/{dropin,largest_block,narrow_caller}.ptx
    fits "$SCRATCH/linked.cubin" largest_block "$limit"
    fits "$SCRATCH/linked.cubin" narrow_caller 32
done

# takes_prototypes FOLDER: nvlink finds each function of its warpslab.h as the header declares it.
takes_prototypes() {
    {
        echo '#include <warpslab.h>'
        sed -n 's/^__device__ .*\b\(warpslab_[a-z_]*\)(.*/__device__ auto* uses_\1 = \1;/p' "$1/warpslab.h"
    } >"$SCRATCH/prototypes.cu"
    nvcc -cubin -rdc=true -arch=sm_90 -I "$1" "$SCRATCH/prototypes.cu" -o "$SCRATCH/prototypes.cubin" &&
        nvlink -arch sm_90 "$SCRATCH"/{prototypes,warpslab.ptx}.cubin -o "$SCRATCH/linked.cubin"
}
takes_prototypes include
for change in 's/calloc(size_t count/calloc(unsigned count/' 's/void warpslab_free/int warpslab_free/'; do
    sed "$change" include/warpslab.h >"$SCRATCH/warpslab.h"
    must_fail "Prototype doesn't match" takes_prototypes "$SCRATCH"
done

# Planted faults: a drop-in with the ordinary limit, an instruction too new for sm_75, no library,
# and a library that takes 100 registers.
sed "s/^\.local_maxnreg 32/.local_maxnreg $limit/" "$SCRATCH/dropin.ptx" >"$SCRATCH/wide.ptx"
must_fail "max regcount of 32" assemble_and_link sm_90 "$PTX_DIR/warpslab.ptx" "$SCRATCH"/{wide,narrow_caller}.ptx
cat >"$SCRATCH/too_new.ptx" <<PTX
.version 7.0
.target sm_75
.visible .func f() { .reg .b32 %r; redux.sync.add.s32 %r, %r, 1; ret; }
PTX
must_fail sm_80 assemble_and_link sm_75 "$SCRATCH/too_new.ptx"
must_fail "Undefined reference" assemble_and_link sm_90 "$SCRATCH/largest_block.ptx"
cat >"$SCRATCH/greedy.cu" <<CU
extern "C" __device__ void* warpslab_malloc(size_t address) {
  volatile int* words = reinterpret_cast<int*>(address);
  int held[100];
  for (int i = 0; i < 100; ++i) held[i] = words[i];
  for (int i = 0; i < 100; ++i) words[i] = held[99 - i];
  return nullptr;
}
CU
nvcc -ptx -rdc=true "$SCRATCH/greedy.cu" -o "$SCRATCH/greedy.ptx"
sed -E 's/\bwarpslab_malloc/replaced/g' "$PTX_DIR/warpslab.ptx" >"$SCRATCH/rest.ptx"
must_fail "max regcount of 64" assemble_and_link sm_90 "$SCRATCH"/{greedy,rest,largest_block}.ptx
