#!/bin/sh
# Runs end-to-end tests on a host that has cgroup v2 and systemd. That host is an emulated Debian
# guest with no network. Making it needs root, and it is kept in target/cgroup2.
# Usage: run.sh docker|podman-rootless TEST_PROGRAM ARGUMENT...
set -eu
umask 022
PATH=$PATH:/usr/sbin:/sbin

here=$(cd "$(dirname "$0")" && pwd)
project=$(cd "$here/../../.." && pwd)
cache=$project/target/cgroup2
engine=$1 program=$(realpath "$2")
shift 2

if [ ! -e "$cache/root.img" ]; then
    root=$cache/root
    rm -rf "$root"
    mkdir -p "$root"
    debootstrap --variant=minbase --include=ca-certificates bookworm "$root" >&2
    # No package may start its service on this machine.
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
    DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -y -qq --no-install-recommends \
        systemd-sysv dbus-user-session libpam-systemd linux-image-cloud-amd64 docker.io iptables \
        apparmor podman crun uidmap slirp4netns git busybox-static curl procps >&2
    chroot "$root" useradd --create-home tester

    # This is the file that docs/runtimes.md asks for.
    mkdir -p "$root/etc/systemd/system/user@.service.d"
    printf '[Service]\nDelegate=cpu memory pids\n' >"$root/etc/systemd/system/user@.service.d/delegate.conf"
    echo cordon-test >"$root/etc/hostname"
    echo '127.0.0.1 localhost cordon-test' >"$root/etc/hosts"

    cp "$root"/boot/vmlinuz-* "$cache/kernel"
    cp "$root"/boot/initrd.img-* "$cache/initrd"
    mke2fs -q -t ext4 -d "$root" "$cache/new.img" 16G
    mv "$cache/new.img" "$cache/root.img"
    rm -rf "$root"
fi

# The tests know the kit and the binary by their paths on this machine.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/files/tests" "$work/files/target/debug"
cp -r "$project/tests/kit" "$work/files/tests/"
cp "$project/target/debug/cordon" "$work/files/target/debug/"
cp "$program" "$work/files/test-program"
printf 'project=%s\nengine=%s\narguments="%s"\n' "$project" "$engine" "$*" >"$work/files/settings"
chmod -R a+rX "$work/files"
mke2fs -q -t ext4 -d "$work/files" "$work/files.img" 2G >/dev/null

start='mount -r /dev/vdb /mnt && sh /mnt/tests/kit/cgroup2/inside.sh >/dev/ttyS0 2>&1'
qemu-system-x86_64 -accel tcg -cpu max,la57=off -smp 2 -m 4G -nodefaults -nic none -display none \
    -no-reboot -serial stdio -kernel "$cache/kernel" -initrd "$cache/initrd" \
    -drive "file=$cache/root.img,format=raw,if=virtio,snapshot=on" \
    -drive "file=$work/files.img,format=raw,if=virtio,readonly=on" \
    -append "root=/dev/vda rw quiet panic=-1 mitigations=off systemd.run=\"sh -c '$start'\" \
        systemd.run_success_action=poweroff-force systemd.run_failure_action=poweroff-force" \
    </dev/null | tee "$work/log"
grep -q '^the tests passed' "$work/log"
