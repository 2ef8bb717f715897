#!/bin/sh
# Boots a Debian with systemd, as a container on this host's network and engine, and returns when that has shut down.
# Usage: machine.sh CACHE [COPY]. The first is made if it is absent, and the second is what runs.
set -eu
cache=$1 root=${2:-}
if [ ! -d "$cache" ]; then
    rm -rf "$cache.new"
    debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,sudo,git,ca-certificates,procps,openssh-server,man-db bookworm "$cache.new" >&2
    mv "$cache.new" "$cache"
fi
[ -n "$root" ] || exit 0
cp -a "$cache/." "$root"
chmod 755 "$root"
# It must open no port on the network that it shares, and fetch nothing.
for unit in ssh.service ssh.socket apt-daily.timer apt-daily-upgrade.timer; do ln -sf /dev/null "$root/etc/systemd/system/$unit"; done
: >"$root/etc/apt/sources.list"
rm -rf "$root"/var/lib/apt/lists/*
engine=${DOCKER_HOST:-unix:///var/run/docker.sock}
engine=${engine#unix://}
chroot "$root" groupadd --non-unique --gid "$(stat -Lc %g "$engine")" engine
chroot "$root" useradd --home-dir /home/operator --create-home --skel /dev/null --shell /bin/bash --gid users --password '*' operator
echo 'operator ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/operator"

# The engine mounts workspaces by their paths, so it must see the state where the service does.
mkdir /var/lib/cordon
trap 'rm -rf /var/lib/cordon' EXIT
systemd-nspawn --quiet --boot --register=no --keep-unit --console=passive --link-journal=no --directory "$root" \
    --machine cordon-test --bind "$engine:/run/docker.sock" --bind /var/lib/cordon >/dev/null
