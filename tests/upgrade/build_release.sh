#!/bin/bash
# build_release.sh COMMIT FOLDER TARGET...: from the top of the repository, builds those targets of
# an earlier commit in FOLDER/build. It does not optimise, since that takes longer than the tests.
set -euo pipefail
commit=$1 folder=$2

mkdir -p "$folder/source"
git archive "$commit" | tar -x -C "$folder/source"
cmake -S "$folder/source" -B "$folder/build" --log-level=WARNING -DBUILD_TESTING=OFF \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX=/usr >/dev/null
if ! cmake --build "$folder/build" --parallel "$(nproc)" --target "${@:3}" >"$folder/log"; then
    cat "$folder/log" >&2
    exit 1
fi
