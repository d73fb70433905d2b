#!/bin/bash
# The system test itself. It runs as root inside the virtual machine, and each rule builds on the
# ones before it.
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl -n 40 -u heapd --no-pager' ERR
cd /tmp
ulimit -n 16384
declare -A loads

# as USER COMMAND...
as() {
    setpriv --reuid "$1" --regid "$1" --init-groups "${@:2}"
}

# json FIELD: of the object on standard input.
json() {
    sed -nE "s/.*\"$1\": ?\"?([^\",}]*).*/\1/p"
}

# refused ERROR USER ARGUMENT...
refused() {
    local answer status=0
    answer=$(trap - ERR && as "$2" heapctl --json "${@:3}") || status=$?
    [[ $status == 1 && $(json error <<<"$answer") == "$1" ]] || ! echo "$answer"
}

wait_until() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < deadline))
        sleep 0.2
    done
}

property() {
    systemctl show --value --property "$1" heapd.service
}

replaced() {
    [[ $(property MainPID) != "$1" && $(property SubState) == running ]]
}

# load_start USER HEAP CLIENTS
load_start() {
    : >"$2.rounds"
    setpriv --reuid "$1" --regid "$1" --init-groups /mnt/load "$2" "$3" >>"$2.rounds" &
    loads[$2]=$!
}

load_passed() {
    [[ ! -e /proc/${loads[$1]} ]] || (($(wc -l <"$1.rounds") >= $2))
}

loads_carry_on() {
    for heap in "${!loads[@]}"; do
        wait_until load_passed "$heap" $(($(wc -l <"$heap.rounds") + 2))
        kill -0 "${loads[$heap]}"
    done
}

load_finish() {
    kill "${loads[$1]}"
    wait "${loads[$1]}"
    unset "loads[$1]"
}

# survives COMMAND...: the command replaces the daemon, and nothing is lost.
survives() {
    local before
    loads_carry_on
    before=$(property MainPID)
    "$@"
    wait_until replaced "$before"
    loads_carry_on
    [[ $(as alice heapctl --json read notes "$ref" 0 4 | json hex) == c0ffee42 ]]
    [[ $(as bob heapctl --json guest read game 0x08000000 2 | json hex) == beef ]]
}

signal() {
    kill "-$1" "$(property MainPID)"
}

# What `survives` looks for.
keepsakes_make() {
    as alice heapctl create notes >/dev/null
    ref=$(as alice heapctl --json alloc notes 4K | json ref)
    as alice heapctl write notes "$ref" 0 c0ffee42 >/dev/null
    as bob heapctl guest create game >/dev/null
    as bob heapctl guest control game 3 0x08000000 0 0x1000 3 >/dev/null
    as bob heapctl guest write game 0x08000000 beef >/dev/null
}

an_upgrade_from_the_release_under_load_loses_nothing() {
    dpkg --install /mnt/released.deb &>/dev/null
    keepsakes_make
    load_start alice first 4
    load_start bob second 4
    survives dpkg --install /mnt/upgrade.deb >/dev/null
    grep -q 'libheapd.*(deleted)' "/proc/${loads[first]}/maps"
    load_start alice third 4
    survives signal KILL
    load_finish first
    load_finish second
    load_finish third
    dpkg --purge heapd >/dev/null
}

installing_starts_only_the_socket() {
    dpkg --install /mnt/heapd.deb >/dev/null
    systemctl --quiet is-enabled heapd.socket
    systemctl --quiet is-active heapd.socket
    [[ $(property ActiveState) == inactive ]]
    useradd --groups heapd-monitor carol
}

the_first_client_activates_a_sandboxed_daemon() {
    keepsakes_make
    [[ $(stat -c %U "/proc/$(property MainPID)") == heapd ]]
    grep -q '^Seccomp:.2' "/proc/$(property MainPID)/status"
    systemd-analyze security --threshold=10 heapd.service | tail -n 1
    as alice python3 -c 'import heapd'
}

another_user_gets_only_what_the_mode_allows() {
    refused not_found bob read alice/notes "$ref" 0 4
    [[ $(as bob heapctl ls) != *notes* && $(as carol heapctl ls) == *notes* ]]
    refused not_found carol read alice/notes "$ref" 0 4
    as alice heapctl chmod notes 0644 >/dev/null
    [[ $(as bob heapctl --json read alice/notes "$ref" 0 4 | json hex) == c0ffee42 ]]
    refused denied bob write alice/notes "$ref" 0 00
    refused quota alice alloc notes 65M
}

a_restart_under_load_loses_nothing() {
    load_start alice first 4
    load_start bob second 4
    survives systemctl restart heapd.service
}

ten_kills_under_load_lose_nothing() {
    for _ in {1..10}; do
        survives signal KILL
    done
}

the_watchdog_replaces_a_daemon_that_hangs() {
    survives signal STOP
}

bob_has_quota() {
    [[ $(as bob heapctl --json status | json quota) == "$1" ]]
}

a_reload_applies_a_good_file() {
    printf '[user bob]\nclient-quota = 96M\n' >>/etc/heapd/heapd.conf
    systemctl reload heapd.service
    wait_until bob_has_quota $((96 << 20))
}

a_bad_file_leaves_the_last_good_settings_also_after_a_restart() {
    echo 'user-quota = lots' >>/etc/heapd/heapd.conf
    if systemctl reload heapd.service 2>/dev/null; then false; fi
    survives systemctl restart heapd.service
    bob_has_quota $((96 << 20))
    journalctl --sync
    journalctl --quiet --grep "line $(wc -l </etc/heapd/heapd.conf): user-quota" >/dev/null
    sed -i '$d' /etc/heapd/heapd.conf
}

an_upgrade_under_load_loses_nothing() {
    survives dpkg --install /mnt/upgrade.deb >/dev/null
    [[ $(readlink "/proc/$(property MainPID)/exe") == /usr/bin/heapd ]]
    grep -q 96M /etc/heapd/heapd.conf
    load_finish first
    load_finish second
}

store_holds() {
    test "$(property NFileDescriptorStore)" "$@"
}

# The least of three, in milliseconds.
reload_time() {
    local start
    for _ in 1 2 3; do
        start=${EPOCHREALTIME/./}
        systemctl daemon-reload
        echo $(((${EPOCHREALTIME/./} - start) / 1000))
    done | sort -n | sed -n 1p
}

# Users with no account, who each take all that they may of the store.
hoarders_start() {
    for uid in {2001..2008}; do
        setpriv --reuid "$uid" --regid "$uid" --clear-groups /mnt/hoard >"$uid.hoard" &
        hoarders+=($!)
        wait_until test -s "$uid.hoard"
        echo "user $uid got $(cut -d: -f1 "$uid.hoard")"
    done
}

a_thousand_clients_survive_a_kill_in_a_full_store_that_adds_3_s_to_a_reload_at_most() {
    local empty full hoarders=()
    empty=$(reload_time)
    load_start alice crowd 1000
    loads_carry_on
    (($(grep -c heapd-lease "/proc/${loads[crowd]}/maps") >= 1000))
    kill -STOP "${loads[crowd]}" # it would compete for the CPU
    hoarders_start
    full=$(reload_time)
    kill -CONT "${loads[crowd]}"
    echo "daemon-reload: $empty ms before, $full ms with $(property NFileDescriptorStore) stored"
    ((full - empty <= 3000))
    heapctl create roots >/dev/null
    heapctl destroy roots >/dev/null

    kill "${hoarders[@]}"
    survives signal KILL
    load_finish crowd
    wait_until store_holds -lt 20
}

# shared_mib UNIT: the shared memory that the unit's cgroup is charged for.
shared_mib() {
    echo $(($(sed -n 's/^shmem //p' "/sys/fs/cgroup/system.slice/$1.service/memory.stat") >> 20))
}

# toucher_start UNIT MIB [OPTION...]
toucher_start() {
    systemd-run --quiet --unit "$1" --uid alice -p "StandardOutput=file:/tmp/$1.out" "${@:3}" \
        /mnt/toucher "$2"
}

touched_heap_has_gone() {
    [[ $(heapctl ls) != *touched* ]]
}

pages_are_charged_to_the_cgroup_that_touches_them() {
    local pid
    systemctl restart heapd.service
    pid=$(property MainPID)
    systemctl set-property --runtime heapd.service MemoryMax=40M
    toucher_start within 56
    wait_until test -s within.out
    echo "56 MiB touched: $(shared_mib within) charged to the client, $(shared_mib heapd) to heapd"
    (($(shared_mib within) >= 56 && $(shared_mib heapd) < 16))
    [[ $(property MainPID) == "$pid" ]]
    systemctl stop within.service
    wait_until touched_heap_has_gone
    systemctl set-property --runtime heapd.service MemoryMax=infinity
}

a_client_that_passes_its_own_memory_limit_harms_nobody() {
    local pid
    pid=$(property MainPID)
    toucher_start beyond 56 -p MemoryMax=24M
    wait_until systemctl --quiet is-failed beyond.service
    [[ $(systemctl show --value --property Result beyond.service) == oom-kill ]]
    wait_until touched_heap_has_gone
    [[ $(property MainPID) == "$pid" ]]
}

total_quota_is() {
    [[ $(heapctl --json status | json total_cap) == "$1" ]]
}

the_total_quota_limits_the_heaps() {
    printf '[daemon]\ntotal-quota = 80M\n' >>/etc/heapd/heapd.conf
    systemctl reload heapd.service
    wait_until total_quota_is $((80 << 20))
    toucher_start most 48
    wait_until test -s most.out
    as bob heapctl create more >/dev/null
    refused quota bob alloc more 48M
    systemctl stop most.service
    wait_until touched_heap_has_gone
    as bob heapctl alloc more 48M >/dev/null
}

a_stop_drops_the_state_and_clients_are_told() {
    local status=0
    load_start alice doomed 1 2>doomed.errors
    loads_carry_on
    systemctl stop heapd.service 2>/dev/null
    wait "${loads[doomed]}" || status=$?
    unset 'loads[doomed]'
    tail -n 1 doomed.errors
    [[ $status == 1 ]]
    grep -q 'heaps are gone' doomed.errors
    as alice heapctl create notes >/dev/null
    as alice heapctl alloc notes 4K >/dev/null
    refused stale alice read notes "$ref" 0 4
}

a_user_can_run_a_daemon_of_their_own() {
    local uid own
    uid=$(id -u bob)
    own=(as bob env "XDG_RUNTIME_DIR=/run/user/$uid")
    systemctl start "user@$uid.service"
    "${own[@]}" systemctl --user --quiet enable --now heapd.socket
    "${own[@]}" heapctl create mine >/dev/null
    "${own[@]}" systemctl --user reload heapd.service
    "${own[@]}" systemctl --user restart heapd.service
    [[ $("${own[@]}" heapctl ls) == *mine* && $(heapctl ls) != *mine* ]]
    systemctl stop "user@$uid.service"
}

a_supervisor_serves_on_the_default_socket_without_the_units() {
    local supervisor
    systemctl stop heapd.socket heapd.service
    rm -rf /run/heapd
    heapd --supervise 2>/dev/null &
    supervisor=$!
    wait_until test -S /run/heapd/heapd.sock
    load_start alice supervised 4
    loads_carry_on
    kill -KILL "$(heapctl --json status | json pid)"
    loads_carry_on
    load_finish supervised
    kill "$supervisor"
    wait "$supervisor"
}

purging_leaves_nothing_running() {
    dpkg --purge heapd >/dev/null
    [[ $(property ActiveState) == inactive && ! -e /run/heapd/heapd.sock && ! -e /etc/heapd ]]
    [[ -z $(find /etc/systemd -name 'heapd*') ]]
}

echo "Linux $(uname -r), $(systemctl --version | sed -n 1p)"
useradd --create-home alice
useradd --create-home bob
for rule in \
    an_upgrade_from_the_release_under_load_loses_nothing \
    installing_starts_only_the_socket \
    the_first_client_activates_a_sandboxed_daemon \
    another_user_gets_only_what_the_mode_allows \
    a_restart_under_load_loses_nothing \
    ten_kills_under_load_lose_nothing \
    the_watchdog_replaces_a_daemon_that_hangs \
    a_reload_applies_a_good_file \
    a_bad_file_leaves_the_last_good_settings_also_after_a_restart \
    an_upgrade_under_load_loses_nothing \
    a_thousand_clients_survive_a_kill_in_a_full_store_that_adds_3_s_to_a_reload_at_most \
    pages_are_charged_to_the_cgroup_that_touches_them \
    a_client_that_passes_its_own_memory_limit_harms_nobody \
    the_total_quota_limits_the_heaps \
    a_stop_drops_the_state_and_clients_are_told \
    a_user_can_run_a_daemon_of_their_own \
    a_supervisor_serves_on_the_default_socket_without_the_units \
    purging_leaves_nothing_running; do
    "$rule"
    echo "ok: ${rule//_/ } (at $SECONDS s)"
done
echo "All passed."
