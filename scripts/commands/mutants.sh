# mutants [NAME...]    plant bugs in a copy of the allocator, and check that tests catch each
#
# It needs Python 3.10, and updates tests/mutants/catchers.csv.
need_rust
have python3 || die "Python 3.10 or later is missing: install python3"
python3 -B tests/mutants/run.py "$@"
