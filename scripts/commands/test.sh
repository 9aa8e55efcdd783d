# test [CHECK...]      run the named checks of scripts/checks/, or all of them
export CHECKS_SCRATCH=$SCRATCH
run_steps scripts/checks "$@"
