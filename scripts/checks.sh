# Sourced by ./dev: the checks. Each run_NAME is the command NAME.

c_files() { # [PATTERN]; by default the OpenCL kernels too
    find "$root/src" "$root/include" "$root/examples" "$root/packaging" "$root/tests" \
        \( -name "${1:-*.[ch]}" -o -name "${1:-*.cl}" \) -print0
}

build_tests() {
    build build-test -DREPRISE_TESTS=ON -DREPRISE_WERROR=ON
}

# cmocka counts a skipped test as passed, so its reasons are passed on from the log.
run_tests_in() { # FOLDER [PYTEST ARGUMENTS...]
    folder=$root/$1
    say "Testing $1/"
    shift
    ctest --test-dir "$folder" -j "$jobs" --output-on-failure --timeout 900
    grep -B1 '^\[  SKIPPED \] [a-z]' "$folder/Testing/Temporary/LastTest.log" |
        grep '^skipped' | sort | uniq -c
    (cd "$root" && REPRISE_BUILD=$folder "$python" -m pytest -q "$@")
}

run_quick() {
    build_tests
    run_tests_in build-test -m 'not model and not clone' -n 2 --dist loadfile \
        --deselect tests/backend/test_opencl_bits.py::test_oclgrind "$@"
}

run_format() {
    c_files | xargs -0 clang-format -i
    "$python" -m ruff format -q "$root"
}

run_lint() {
    say "Linting"
    c_files | xargs -0 clang-format --dry-run --Werror
    (
        cd "$root"
        "$python" -m ruff format -q --check .
        "$python" -m ruff check -q .
        "$python" -m mypy --no-error-summary scripts benchmarks
        "$python" scripts/check_layers.py src
    )
    # clang-tidy needs the commands of a clang build, which is configured but never made.
    cmake -S "$root" -B "$root/build-lint" -DCMAKE_C_COMPILER=clang -DREPRISE_TESTS=ON >/dev/null
    c_files '*.c' |
        xargs -0 -n 4 -P "$jobs" clang-tidy -p "$root/build-lint" --quiet \
            --extra-arg=-fno-caret-diagnostics
}

# These builds use clang, so its warnings are errors too.
build_sanitized() { # FOLDER SANITIZERS [CMAKE FLAGS...]
    name=$1 sanitizers=$2
    shift 2
    build "$name" -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS_RELEASE=-O1 -DREPRISE_WERROR=ON \
        "-DREPRISE_SANITIZE=$sanitizers" "$@"
}

run_sanitize() {
    build_sanitized build-asan address,undefined -DREPRISE_TESTS=ON
    run_tests_in build-asan -m 'not model and not long' -n 2 --dist loadfile
    build_sanitized build-tsan thread -DREPRISE_TESTS=ON
    export TSAN_OPTIONS=halt_on_error=1
    run_tests_in build-tsan -m 'not model and not long' -n 2 --dist loadfile \
        tests/engine tests/server tests/api
}

# What a target finds, it keeps in build-fuzz/; the seeds in tests/data/fuzz/ stay as they are.
run_fuzz() {
    build_sanitized build-fuzz address,undefined -DREPRISE_FUZZ=ON
    say "Fuzzing each target for ${1:-300} s"
    # shellcheck disable=SC2016
    printf '%s\0' "$root"/build-fuzz/tests/fuzz_* | xargs -0 -n 1 -P "$jobs" sh -c '
        root=$0 seconds=$1 target=$2 name=${2##*/fuzz_}
        corpus=$root/build-fuzz/corpus/$name
        mkdir -p "$corpus"
        if ! "$target" "-max_total_time=$seconds" -timeout=60 "-artifact_prefix=$corpus-" \
            "$corpus" "$root/tests/data/fuzz/$name" >"$corpus.log" 2>&1; then
            tail -n 60 "$corpus.log" >&2
            exit 1
        fi
        echo "$name: $(tail -n 1 "$corpus.log")"' "$root" "${1:-300}"
}

timed() { # COMMAND...
    began=$(date +%s)
    "$@"
    say "$1 took $(($(date +%s) - began)) s"
}

run_test() {
    timed run_lint
    timed build_tests
    timed run_tests_in build-test -n 2 --dist loadfile
    timed run_fuzz 5
    timed run_sanitize
    timed run_arm
}

run_weights() {
    build_tests
    (cd "$root" && "$python" -m pytest tests/weights "$@")
}

run_accuracy() {
    build_tests
    "$python" "$root/benchmarks/accuracy.py" "$@"
}
