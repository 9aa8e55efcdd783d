# test [CHECK...]      run the named checks of scripts/checks/, or all of them
export CHECKS_SCRATCH=$SCRATCH

# In a run of all, these start at once, and use the cores that earlier checks leave idle. They
# install no tools, time nothing, and build in folders of their own. The summary times only the wait
# for them. With a GPU they keep their turn, since the GPU suite needs the card to itself.
EARLY_CHECKS=(scripts/checks/{install,loom}.sh)
declare -A early_jobs
(($#)) || have_gpu || for check in "${EARLY_CHECKS[@]}"; do
    # Without the trap, a background job ignores Ctrl-C.
    (trap - INT && exec nice -n 19 scripts/run "$check") &>"$SCRATCH/${check##*/}.log" &
    early_jobs[$check]=$!
done

run_step() {
    local job=${early_jobs[$1]:-} status=0
    if [[ $job ]]; then
        wait "$job" || status=$?
        cat "$SCRATCH/${1##*/}.log"
        return $status
    fi
    scripts/run "$1"
}

run_steps scripts/checks "$@"
