#!/bin/bash
# heapctl.sh HEAPCTL: prints the source of heapctl(1), which is heapctl.1.in with the commands' help.
set -euo pipefail
heapctl=$1
template=$(dirname "$0")/heapctl.1.in

# Turns one command's help into scdoc: its synopsis, and below it each paragraph and each option.
explain() {
    "$heapctl" "$@" --help | sed 's/[\\*_]/\\&/g' | awk -v name="$*" '
        function start(indent) { printf "\n\n%s", indent; gap = "" }
        function add(text) { sub(/^ +/, "", text); printf "%s%s", gap, text; gap = " " }
        NR == 1 { add("*" name "*" substr($0, length("Usage: heapctl " name) + 1)); next }
        !NF { blank = 1; next }
        blank && !summary++ { printf "\n\t"; gap = ""; blank = 0 }
        match($0, /^  [^ ]+( [^ ]+)?  /) {
            start("\t"); term = substr($0, 3, RLENGTH - 4)
            printf "*%s*\n\t\t", term; add(substr($0, RLENGTH + 1)); blank = 0; next
        }
        blank { start("\t") }
        { add($0); blank = 0 }
        END { print "\n" }'
}

sed '/^; /,$d' "$template"
"$heapctl" --help | while IFS= read -r line; do
    if [[ $line =~ ^([A-Z].*):$ ]]; then
        printf '# %s\n\n' "${BASH_REMATCH[1]^^}"
    elif [[ $line =~ ^\ \ ([a-z][a-z-]*)(\ ([a-z-]+))?\ +[A-Z] ]]; then
        explain "${BASH_REMATCH[1]}" ${BASH_REMATCH[3]:+"${BASH_REMATCH[3]}"}
    fi
done
sed '1,/^; /d' "$template"
