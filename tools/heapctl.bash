# Bash completion for heapctl. Commands and their arguments are read from its own help, and the
# names of heaps and spaces from the daemon.
# shellcheck shell=bash

# The words that may follow the words of a command's name so far.
_heapctl_commands() {
    "$1" --help | sed -n "s/^  ${2:+$2 }\([a-z][a-z-]*\) .*/\1/p" | sort -u
}

# $1 is "heaps" or "spaces"; the rest runs heapctl. Only names that need no quoting are offered.
_heapctl_names() {
    "${@:2}" ls 2>/dev/null | awk -v table="$1:" -v me="$(id -un)" '
        $0 == table { inside = 1; getline; next }
        !NF { inside = 0 }
        inside && $5 != "destroyed" && $1 ~ /^[[:alnum:]._-]+$/ { print $2 == me ? $1 : $2 "/" $1 }'
}

# Sets `name` to the command's name so far, and `wanted` to the item of its `synopsis` that the
# word at the cursor stands for.
_heapctl_read_line() {
    local word index position=0 positionals
    for ((index = 1; index < COMP_CWORD; index++)); do
        word=${COMP_WORDS[index]}
        if [[ $word == -- ]]; then
            wanted=PROGRAM
            return
        elif [[ $word == --* && "$common $synopsis" =~ \["$word"\ ([^]]*)\] ]]; then
            ((++index == COMP_CWORD)) && wanted=${BASH_REMATCH[1]} && return
            [[ $word == --socket ]] && heapctl+=(--socket "${COMP_WORDS[index]}")
        elif [[ $word != -* && $synopsis ]]; then
            ((++position))
        elif [[ $word != -* ]]; then
            name=${name:+$name }$word
            # shellcheck disable=SC2086 # a name may be two words
            synopsis=$("${heapctl[0]}" $name --help 2>/dev/null |
                sed -n "/^Usage: heapctl $name\b/,/^$/{s/^Usage: heapctl $name/ /;p}" | tr '\n' ' ')
        fi
    done
    read -ra positionals < <(sed 's/\[--[^]]*\]//g; s/[][]//g; s/--//' <<<"$synopsis")
    wanted=${positionals[position]-}
}

_heapctl() {
    local current=${COMP_WORDS[COMP_CWORD]} heapctl=("$1") name='' synopsis='' wanted='' offers=''
    local common='[--socket PATH] [--json] [--quota SIZE] [--help]'

    _heapctl_read_line
    if [[ $current == -* ]]; then
        offers=$(grep -o -- '--[a-z][a-z-]*' <<<"$common $synopsis")
    elif [[ ! $synopsis && ! $wanted ]]; then
        offers=$(_heapctl_commands "$1" "$name")
    else
        case $wanted in
        HEAP) offers=$(_heapctl_names heaps "${heapctl[@]}") ;;
        SPACE) offers=$(_heapctl_names spaces "${heapctl[@]}") ;;
        GROUP) offers=$(compgen -g) ;;
        COMMAND... | PROGRAM) offers=$(compgen -c -- "$current") ;;
        *\|*) offers=${wanted//|/$'\n'} ;;
        esac
    fi
    COMPREPLY=()
    while IFS= read -r name; do
        [[ $name && $name == "$current"* ]] && COMPREPLY+=("$name")
    done <<<"$offers"
    return 0
}

# With nothing to offer, bash completes file names.
complete -o default -F _heapctl heapctl
