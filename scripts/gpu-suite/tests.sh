# Every test program in tests/ whose name starts with `gpu`.
need_rust_src
need_cuda
programs=$(cargo test --release --package warpslab --features cuda --test 'gpu*' --no-run \
    --message-format=json-render-diagnostics | cargo_json_field executable '"kind":\["test"\]')
for program in $programs; do
    name=test-$(basename "${program%-*}")
    suite_program "$program" "$name"
    # Some tests measure the card's free memory, so they run one at a time.
    suite_step "$name" <<<"$name --include-ignored --test-threads=1"
done
suite_step test-cust-launcher <<<'WARPSLAB_TEST_LAUNCHER=cust test-gpu allocation:: --test-threads=1'
