# Each planted bug fails the model that caught it last. `./x mutants` searches the other models too.
python3 -B -m unittest discover --quiet --start-directory tests/mutants
./x mutants --recorded | grep -vE '^(caught|explained) '
