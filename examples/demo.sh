#!/bin/bash
# A tour of heapd. It runs from the build's bin folder, on a daemon of its own:
#
#     build/bin/heapctl run -- build/bin/demo
set -euo pipefail

cd "$(dirname "$0")/.."
PATH=$PWD/bin:$PATH
trap 'jobs -p | xargs -r kill' EXIT

title() { printf '\n== %s\n' "$*"; }

# Prints a command and runs it.
show() {
    printf '\n$ %s\n' "$*"
    "$@" 2>&1
}

# The same for a command that must be refused.
show_refusal() {
    if show "$@"; then exit 1; fi
}

show_usage() { show heapctl usage | sed '/^clients:/,$d'; }

# Waits while a command has the given status.
wait_while() {
    for _ in $(seq 3000); do
        "${@:2}" &>/dev/null && status=0 || status=$?
        [ "$status" = "$1" ] || return 0
        sleep 0.02
    done
    return 1
}

title "An ARM program allocates, protects, queries and frees guest memory"
show emulator --trace arm/reference.elf | sed 's/^ExitProcess.*/ExitProcess/'

title "A second process reads the memory of a running game"
emulator --space game arm/game.elf &>/dev/null &
game=$!
health='[0x08000000]+0x44'
wait_while 1 heapctl guest read game "$health" 4
show heapctl guest maps game
show heapctl guest watch game "$health" --count 3

title "A killed client's memory comes back"
show_usage
disown "$game"
show kill -9 "$game"
wait_while 0 heapctl guest info game
show_usage

title "One client hands a block to another by its ref"
show heapctl create mail
answer=$(show heapctl alloc mail 5)
echo "$answer"
ref=$(awk '/^ref/ { print $NF }' <<<"$answer")
show heapctl write mail "$ref" 0 68656c6c6f
show heapctl read mail "$ref" 0 5

title "A client cannot go past its quota"
show_refusal heapctl alloc mail 65M

title "A snapshot shows every block"
show heapctl snapshot mail
