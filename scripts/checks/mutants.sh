# Every planted bug still has a place in the source. `./x mutants` is what runs them.
./x mutants --list >/dev/null
