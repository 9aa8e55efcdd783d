# Without its default features the library is light: few crates, no workloads, and no warnings.
MOST_CRATES=25
need_rust_src
alone=(--locked --package warpslab --no-default-features)

crates=$(cargo tree "${alone[@]}" --edges normal,build --prefix none --format '{p}' | cut -d' ' -f1,2 | sort -u)
count=$(wc -l <<<"$crates")
((count <= MOST_CRATES)) || die "the library takes $count crates, and the most is $MOST_CRATES:"$'\n'"$crates"
echo "the library takes $count crates"

features=$(cargo tree "${alone[@]}" --edges normal --depth 1 --prefix none --format '{p} {f}' | grep '^warpslab-device ')
[[ ${features##* } != *kernels* ]] || die "the library builds the test kernels: $features"

cargo clippy "${alone[@]}" --lib -- -D warnings
cargo clippy "${alone[@]}" --lib --features c-api -- -D warnings
