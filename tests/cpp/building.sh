# Functions for building programs against the installed tree in $dist, several at a time.

# A machine with no pkg-config gets its answers from the machine that built the GPU suite.
flags() {
    if command -v pkg-config >/dev/null; then
        PKG_CONFIG_PATH=$dist/lib/pkgconfig pkg-config --cflags --libs "$1"
    else
        sed "s|@DIST@|$dist|g" "$(dirname "${BASH_SOURCE[0]}")/$1.flags"
    fi
}
read -ra dropin < <(flags warpslab-dropin)
read -ra explicit < <(flags warpslab)

started=()
in_background() {
    while (($(jobs -rp | wc -l) >= $(nproc))); do sleep 0.1; done
    "$@" &
    started+=($!)
}

# Fails if any job of in_background did.
wait_for_jobs() {
    local job status=0
    for job in "${started[@]}"; do wait "$job" || status=1; done
    started=()
    return $status
}

# cmake_project SOURCE BUILD [FLAG...]: prints the log only on failure.
cmake_project() {
    local generator=()
    command -v make >/dev/null || generator=(-G Ninja)
    cmake --log-level=ERROR "${generator[@]}" -S "$1" -B "$2" -DCMAKE_PREFIX_PATH="$dist" "${@:3}" >"$2.log" &&
        cmake --build "$2" --parallel "$(nproc)" >>"$2.log" || { cat "$2.log" && false; }
}
