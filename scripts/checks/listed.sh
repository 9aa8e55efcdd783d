# No test is left out of the list that runs it. Clippy sees to the functions of Rust files, which are
# then dead code. This sees to whole files, and to the functions of C and C++.

# all_are_listed FOLDER: the folder of tests, or a copy.
all_are_listed() {
    local file module name
    for file in $(find "$1" -mindepth 2 -name '*.rs' ! -name lib.rs ! -name main.rs ! -name build.rs); do
        module=${file%.rs}
        module=${module%/mod}
        grep -qsE "^(pub\S* )?mod ${module##*/};" "${module%/*}"/*.rs "${module%/*}.rs" /dev/null ||
            die "no mod line names $file"
    done
    for file in $(find "$1" -name '*.c' -o -name '*.cpp' -o -name '*.cu'); do
        name=${file##*/}
        grep -rqE --include='*.sh' --include=CMakeLists.txt --exclude=listed.sh "^[^#]*\b${name//./\\.}\b" "$1" scripts ||
            die "no script builds $file"
        for name in $(sed -nE 's/^(static )?void (\w+)\((void)?\) \{.*/\2/p' "$file"); do
            (($(grep -cw "$name" "$file") > 1)) || die "nothing calls $name in $file"
        done
    done
}

# planted TEXT FILE CHANGE: with that sed script run on a copy of the file, the check says the text.
planted() {
    rm -rf "$SCRATCH/tests"
    cp -r tests "$SCRATCH/"
    sed -i "$3" "$SCRATCH/tests/$2"
    must_fail "$1" all_are_listed "$SCRATCH/tests"
}

all_are_listed tests
planted "no mod line names" loom/src/models/mod.rs '/mod runs;/d'
planted "no script builds" cpp/facts.cu "w $SCRATCH/tests/cpp/heap.cu"
planted "nothing calls graph_node" cpp/dropin.cu '/"graph-node"/d'
