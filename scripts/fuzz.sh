#!/bin/sh
# Runs one libFuzzer target. What it finds stays in the build's corpus/, and the seeds in
# tests/data/fuzz/ stay as they are.
#
#     scripts/fuzz.sh SECONDS BUILD_FOLDER/tests/fuzz_NAME
set -eu
seconds=$1 target=$2 name=${2##*/fuzz_}
corpus=${target%/*}/../corpus/$name
mkdir -p "$corpus"
if ! "$target" "-max_total_time=$seconds" -timeout=60 "-artifact_prefix=$corpus-" \
    "$corpus" "$(dirname "$0")/../tests/data/fuzz/$name" >"$corpus.log" 2>&1; then
    tail -n 60 "$corpus.log" >&2
    exit 1
fi
echo "$name: $(grep ^Done "$corpus.log")"
