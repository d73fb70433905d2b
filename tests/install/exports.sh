#!/bin/bash
# client/exports.txt, heapd.h and both built libraries name the same calls.
set -euo pipefail
header=$HEAPD_SOURCE_DIR/client/heapd.h
shared=$HEAPD_BUILD_DIR/lib/libheapd.so
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# same_as_the_list WHAT, with names on standard input
same_as_the_list() {
    sort | diff --unified=0 --label exports.txt --label "$1" listed -
}

sort "$HEAPD_SOURCE_DIR/client/exports.txt" >listed
cc -c -x c -fkeep-inline-functions "$header" -o inline.o
nm --defined-only --just-symbols inline.o | sort >inline
cc -E -P "$header" | grep -oP '\bheapd_\w+(?=\()' | sort -u | comm -23 - inline |
    same_as_the_list heapd.h
nm --defined-only --just-symbols --dynamic "$shared" | sed 's/@@HEAPD_0$//; /^HEAPD_0$/d' |
    same_as_the_list libheapd.so
nm --defined-only --just-symbols --extern-only "$HEAPD_BUILD_DIR/archive/libheapd.a" |
    same_as_the_list libheapd.a
objdump -p "$shared" | grep 'SONAME *libheapd.so.0$'
