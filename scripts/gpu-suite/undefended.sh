# Shows that the soak notices stale lane masks, on a copy of the allocator without its two defences:
# lanes leave a call together, through a barrier, and ptxas cannot see where a mask came from.
#
# ptxas assumes that the lanes in an `activemask` stay converged, and they may not. The fault is
# known to occur only where lanes diverge between reading the mask and using it in `match.any`, so
# both builds get a branch there. The soak must fail without the defences, and pass with the masks
# hidden again. No step shows that the barrier alone is enough.
need_rust_src
need_cuda
cp -r gpu-kernels Cargo.lock "$SCRATCH"
sed '/^\[package\]/,$d; s/^members = .*/members = ["gpu-kernels"]/' Cargo.toml >"$SCRATCH/Cargo.toml"

# replace FILE PATTERN [REPLACEMENT]
replace() {
    perl -0pi -e "s/$2/${3:-}/mg or die qq(the copy of $1 has nothing to replace\n)" "$SCRATCH/gpu-kernels/src/$1"
}

# add_image NAME: of the copy as it is now.
add_image() {
    OUT_DIR=$SCRATCH cargo run --quiet --package warpslab-build --example compile -- \
        "$SCRATCH/gpu-kernels" "$SCRATCH/$1.ptx" c-abi panic-handler >/dev/null
    suite_soak_image "$1" "$SCRATCH/$1.ptx"
}

# A barrier at a function's top level, after which the function makes no more use of its group.
closing_barrier='^ {8}group\.sync\(\);\n(?=(?:(?!.*group).*\n)*? {4}\}\n)'
replace heap/allocate.rs "$closing_barrier"
replace heap/release.rs "$closing_barrier"
# A call hides the mask's origin too, and so do the branches to the copies for full warps and lone
# lanes.
replace heap/mod.rs 'inline\(never\)(?=\]\s+fn \w+_apart)' 'inline(always)'
replace sync/group.rs 'if mask (== u32::MAX|& mask.wrapping_sub\(1\) == 0) \{' 'if false {'

# Two groups of one warp merge at the end of a branch that both are in, and the short paths have
# none between reading the mask and matching. These change no value; they only split the lanes.
# add_branch FILE ARGUMENT BIT
add_branch() {
    replace "$1" "(fn (allocate|release)\\(self, group: impl Group, $2: usize\\).*\\{)" "\$1
        let $2 = if $2 & $3 == 0 { $2 } else {
            P::pause(10);
            $2 + usize::from(P::opaque(self.metadata.extent() % ($2 as u32 | 1)) == u32::MAX)
        };"
}
add_branch heap/allocate.rs size 8
add_branch heap/release.rs address 16
add_image churn-one-defence
replace sync/group.rs ' \| 1 << P::lane\(\)'
add_image churn-undefended
suite_soak_program

suite_step soak-undefended <<'STEP'
# The control, which differs only in that its masks are hidden.
timeout 30 soak bin/churn-one-defence.fatbin
status=0
output=$(timeout 30 soak bin/churn-undefended.fatbin 2>&1) || status=$?
echo "$output"
((status != 0)) || die "the soak passed without the defences"
# 124 is a hang, and the driver's errors from 700 to 719 are a kernel's faults.
[[ $status == 124 || $output =~ "stress test failed"|"CUDA error 7"[01] ]] || die "the soak did not run"
echo "the soak failed without the defences, as it should"
STEP
