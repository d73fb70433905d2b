#!/bin/bash
# fuzz.sh FUZZER CORPUS RUNS [ARGUMENT...]: runs a fuzzer the same way every time or, when
# $HEAPD_FUZZ_SECONDS is set, for that long on a corpus that is kept.
set -euo pipefail
fuzzer=$1 corpus=$2 runs=$3
shift 3

if [[ -n ${HEAPD_FUZZ_SECONDS:-} ]]; then
    limits=(-max_total_time="$HEAPD_FUZZ_SECONDS")
else
    corpus+=.brief
    rm -rf "$corpus"
    limits=(-seed="${HEAPD_SEED:-1}" -runs="$runs" -max_total_time=15)
fi
mkdir -p "$corpus"
exec "$fuzzer" "${limits[@]}" -timeout=60 -print_final_stats=1 "$corpus" "$@"
