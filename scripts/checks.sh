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
    # Each of the two workers has one core, and OpenMP's spare threads would spin on the other's.
    (cd "$root" && OMP_NUM_THREADS=1 REPRISE_BUILD=$folder \
        "$python" -m pytest -q -n 2 --dist loadfile "$@")
}

run_quick() {
    build_tests
    run_tests_in build-test -m 'not model and not clone' \
        --deselect tests/backend/test_opencl_bits.py::test_oclgrind "$@"
}

run_format() {
    c_files | xargs -0 clang-format -i
    "$python" -m ruff format -q "$root"
}

check_sources() {
    say "Linting"
    c_files | xargs -0 clang-format --dry-run --Werror
    (
        cd "$root"
        "$python" -m ruff format -q --check .
        "$python" -m ruff check -q .
        "$python" -m mypy --no-error-summary scripts benchmarks
        "$python" scripts/check_layers.py src
    )
}

# clang-tidy runs in the background at the lowest priority, so that it takes the time in which other
# stages leave a core idle. It needs the commands of a clang build, which is configured but not made.
start_clang_tidy() {
    cmake -S "$root" -B "$root/build-lint" -DCMAKE_C_COMPILER=clang -DREPRISE_TESTS=ON >/dev/null
    c_files '*.c' |
        nice -n 19 xargs -0 -n 4 -P "$jobs" clang-tidy -p "$root/build-lint" --quiet \
            --extra-arg=-fno-caret-diagnostics >"$root/build-lint/clang-tidy.log" 2>&1 &
    tidy_pid=$!
    trap 'kill "$tidy_pid" 2>/dev/null || true' EXIT
    trap 'exit 130' HUP INT TERM
}

finish_clang_tidy() {
    say "Waiting for clang-tidy"
    status=0
    wait "$tidy_pid" || status=$?
    trap - EXIT HUP INT TERM
    cat "$root/build-lint/clang-tidy.log"
    return "$status"
}

run_lint() {
    check_sources
    start_clang_tidy
    finish_clang_tidy
}

# These builds use clang, so its warnings are errors too. lld links them in half the time.
build_sanitized() { # FOLDER SANITIZERS [CMAKE FLAGS...]
    name=$1 sanitizers=$2
    shift 2
    build "$name" -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS_RELEASE=-O1 -DREPRISE_WERROR=ON \
        -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld -DREPRISE_TESTS=ON \
        "-DREPRISE_SANITIZE=$sanitizers" "$@"
}

build_asan() {
    build_sanitized build-asan address,undefined -DREPRISE_FUZZ=ON
}

# The kernels' own tests cover each instruction set here, so whole models run only on the best.
run_asan() {
    build_asan
    run_tests_in build-asan -m 'not model and not long and not clone' -k 'not any_instruction_set'
}

# The server's other tests send one request at a time, which shows TSan no new meeting of threads.
# Neither does another instruction set.
run_tsan() {
    build_sanitized build-tsan thread
    export TSAN_OPTIONS=halt_on_error=1
    set -- tests/engine tests/api tests/server/http
    for name in budget load long_context media_input openai_routes reuse salts structured_output \
        translation; do
        set -- "$@" "tests/server/test_$name.py"
    done
    run_tests_in build-tsan -m 'not model and not long' -k 'not any_instruction_set' "$@"
}

run_sanitize() {
    run_asan
    run_tsan
}

run_fuzz() {
    build_asan
    say "Fuzzing each target for ${1:-300} s"
    printf '%s\0' "$root"/build-asan/tests/fuzz_* |
        xargs -0 -n 1 -P "$jobs" "$root/scripts/fuzz.sh" "${1:-300}"
}

timed() { # COMMAND...
    began=$(date +%s)
    "$@"
    say "$1 took $(($(date +%s) - began)) s"
}

run_test() {
    timed check_sources
    start_clang_tidy
    timed build_tests
    timed run_tests_in build-test -m 'not clone'
    timed run_asan
    timed run_fuzz 5
    timed run_tsan
    timed run_arm
    timed finish_clang_tidy
}

# The tests of an installation, with those that build a clone of the repository.
check_packages() {
    build_tests
    (cd "$root" && "$python" -m pytest -q tests/install)
}

run_weights() {
    build_tests
    (cd "$root" && "$python" -m pytest tests/weights "$@")
}

run_accuracy() {
    build_tests
    "$python" "$root/benchmarks/accuracy.py" "$@"
}
