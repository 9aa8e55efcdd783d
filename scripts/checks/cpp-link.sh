# Linking warpslab keeps a module's virtual architecture, and works with several modules, CMake's
# kinds of library and each linker. The programs run as far as they can with no GPU.
need_cmake
need_clang
need_mpicxx
need_check_dist
export CUDA_VISIBLE_DEVICES=''

part() {
    "tests/cpp/linking/$1.sh" "$CHECK_DIST" "$SCRATCH/$1" "${@:2}"
}
part labels
part modules 90
part cmake 90
part linkers 90 g++ clang++ mpicxx
