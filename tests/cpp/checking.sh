# Functions for running programs side by side, and judging their output. $status is 1 after a failure.

# says TEXT COMMAND...: the command has to succeed, and its output has to contain the text.
says() {
    local output
    output=$(timeout 60 "${@:2}" 2>&1) && [[ $output == *"$1"* ]] || die "no success with '$1' in: $output"
}

silently() {
    local output
    output=$(timeout 60 "$@" 2>&1) && [[ -z $output ]] || die "status $?: $output"
}

checks=()
status=0

check() {
    while (($(jobs -rp | wc -l) >= $(nproc))); do sleep 0.05; done
    if output=$("$@" 2>&1); then echo "ok      $*${output:+ ($output)}"; else echo "FAILED  $*: $output" && false; fi &
    checks+=($!)
}

wait_for_checks() {
    for check in "${checks[@]}"; do wait "$check" || status=1; done
    checks=()
}
