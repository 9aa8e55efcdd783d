# No files import each other in a circle, and each layer of a library uses only those that its lib.rs
# declares earlier.
packages=(networkx=='3.*' tree-sitter=='0.27.*' tree-sitter-rust=='0.24.*')
folder=python-layers-$({ python3 --version && echo "${packages[@]}"; } | cksum | cut -d' ' -f1)
if [[ ! -f $TOOLS/$folder/installed ]]; then
    pip_install "$folder" "${packages[@]}" || die "pip is missing, or could not install ${packages[*]}"
    touch "$TOOLS/$folder/installed"
fi

layers() {
    PYTHONPATH=$TOOLS/$folder python3 scripts/checks/layers.py "$@"
}

# planted TEXT FILE LINE: with the line added to a copy of the file, the check says the text.
planted() {
    rm -rf "$SCRATCH/host"
    cp -r host "$SCRATCH/"
    echo "$3" >>"$SCRATCH/host/$2"
    must_fail "$1" layers --layered "$SCRATCH/host/lib.rs"
}

layers --layered host/lib.rs
layers host/cli/main.rs
planted "import cycle" heap/granules.rs 'use super::{growth::Growth};'
planted "import cycle" driver/context.rs 'fn planted(_: crate::Stream) {}'
planted "upward import" memory/plan.rs 'fn planted() { dbg!(crate::heap::is_exiting()); }'
layers --layered gpu-kernels/src/lib.rs
