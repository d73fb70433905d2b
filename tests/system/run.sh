#!/bin/bash
# run.sh BUILD: boots Debian 12 under qemu, with no network, and runs guest.sh on the package that
# is in BUILD and on the released one. Only making the disk needs root, and the disk is kept.
set -euo pipefail
here=$(dirname "$0") build=$1
package=$(find "$build" -maxdepth 1 -name 'heapd_*.deb' | sort -V | tail -n 1)
payload=$build/system/payload
PATH+=:/usr/sbin

needs=systemd-sysv,udev,dbus,dbus-user-session,libpam-systemd,python3,$(
    dpkg-deb --field "$package" Depends | sed -E 's/ \([^)]*\)| \|[^,]*| //g')
image=$build/system/$(cat "$here/image.sh" - <<<"$needs" | cksum | cut -d' ' -f1)
if [[ ! -e $image/disk ]]; then
    echo "Making a Debian 12 disk in $image/"
    mkdir -p "$image"
    if ((EUID == 0)); then sudo=(); else sudo=(sudo); fi
    "${sudo[@]}" "$here/image.sh" "$image" "$needs"
fi

release=$(<"$here/../upgrade/release")
old=$(realpath "$build")/system/$release
if ! compgen -G "$old/build/heapd_*.deb" >/dev/null; then
    echo "Packaging the release $release in $old/"
    (cd "$here/../.." && tests/upgrade/build_release.sh "$release" "$old" package)
fi

rm -rf "$payload" "$payload".*
mkdir "$payload"
cp "$here/guest.sh" "$payload"
cp "$package" "$payload/heapd.deb"
cp "$old"/build/heapd_*.deb "$payload/released.deb"
for program in hoard load toucher; do
    cc -O2 -D_GNU_SOURCE -DTEST_BIN_DIR='""' -I "$here/../.." -I "$old/build/include" \
        -o "$payload/$program" "$here/$program.c" \
        "$here"/../support/{daemon,fixture,guest,process,support}.c -L "$old/build/lib" -lheapd
done
dpkg-deb --raw-extract "$package" "$payload.package"
sed -i '/^Version:/s/$/+1/' "$payload.package/DEBIAN/control"
dpkg-deb --root-owner-group --build "$payload.package" "$payload/upgrade.deb" >/dev/null
chmod -R a+rX "$payload"
mke2fs -q -t ext4 -d "$payload" "$payload.disk" 64M >/dev/null

timeout --foreground 30m qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2G -nic none -snapshot \
    -display none -no-reboot -serial "file:$payload.console" -serial stdio \
    -drive "file=$image/disk,format=raw,if=none,id=root" \
    -drive "file=$payload.disk,format=raw,if=none,id=payload" \
    -device nvme,serial=test -device nvme-ns,drive=root -device nvme-ns,drive=payload \
    -kernel "$image/vmlinuz" \
    -append 'root=/dev/nvme0n1 rw console=ttyS0 quiet panic=-1 systemd.unit=test.service' \
    </dev/null | tee "$payload.log"

if ! grep -q '^All passed' "$payload.log"; then
    echo "The system test failed. The guest's console is in $payload.console." >&2
    exit 1
fi
