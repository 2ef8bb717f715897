#!/bin/sh
# Prints the id of the tests' image, and builds it first if this script has changed.
# It holds this host's BusyBox and git, and declares the things that a sandbox must override.
set -eu

tag=cordon-test:$(cksum <"$0" | cut -d' ' -f1)
docker image inspect --format '{{.Id}}' "$tag" 2>/dev/null | grep sha256 && exit

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
mkdir -p "$root/bin" "$root/etc" "$root/data" "$root/open"
chmod 777 "$root/data" "$root/open"
for name in busybox git; do
    program=$(command -v $name) || { echo "The tests need $name: run 'make deps'." >&2; exit 1; }
    cp "$program" "$root/bin/"
    for library in $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*'); do
        mkdir -p "$root$(dirname "$library")"
        cp "$library" "$root$library"
    done
done
for applet in $(busybox --list); do
    [ -e "$root/bin/$applet" ] || ln -s busybox "$root/bin/$applet"
done
tar -C "$root" --owner=0 --group=0 -c . | docker import \
    -c 'VOLUME /data' -c 'USER root' -c 'ENV FROM_THE_IMAGE=yes' -c 'ENTRYPOINT ["/bin/false"]' - "$tag" >/dev/null
# Engines differ in what they print for an import.
docker image inspect --format '{{.Id}}' "$tag"
