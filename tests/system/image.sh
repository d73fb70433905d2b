#!/bin/bash
# image.sh FOLDER PACKAGE,...: as root, makes a Debian 12 disk and kernel in FOLDER. The system boots
# into the guest.sh of a second disk, and then powers off.
set -euo pipefail
folder=$(realpath "$1") packages=$2
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

debootstrap --variant=minbase --include="$packages" bookworm "$root" >"$folder/debootstrap.log"

# This kernel has NVMe and ext4 built in, so it needs neither modules nor an initrd.
chroot "$root" sh -e <<'END'
cd /tmp
apt-get -qq update
apt-get -qq download $(apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: //p')
END
dpkg-deb --fsys-tarfile "$root"/tmp/linux-image-*.deb |
    tar -xO --wildcards './boot/vmlinuz-*' >"$folder/vmlinuz"
rm -rf "$root"/tmp/*.deb "$root"/var/cache/apt/archives/*.deb

cat >"$root/etc/systemd/system/test.service" <<'END'
[Unit]
Requires=multi-user.target
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
Type=oneshot
ExecStart=mount -o ro /dev/nvme0n2 /mnt
ExecStart=bash /mnt/guest.sh
StandardOutput=file:/dev/ttyS1
END

mke2fs -q -F -t ext4 -d "$root" "$folder/disk.new" 2G >/dev/null
mv "$folder/disk.new" "$folder/disk"
chown -R --reference="$folder" "$folder"
