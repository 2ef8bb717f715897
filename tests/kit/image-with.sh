#!/bin/sh
# Prints the id of the tests' image with some more of this host's programs in /bin, and their libraries.
# It builds that first if any of the programs, or either script, has changed. Usage: image-with.sh NAME PATH...
set -eu
umask 022

name=$1
shift
image=$(sh "$(dirname "$0")/image.sh")
tag=cordon-test-$name:$(echo "$image" | cat - "$0" "$@" | cksum | cut -d' ' -f1)
docker image inspect --format '{{.Id}}' "$tag" 2>/dev/null | grep sha256 && exit

root=$(mktemp -d)
base=$(docker create "$image")
trap 'rm -rf "$root"; docker rm -v "$base" >/dev/null' EXIT
docker export "$base" | tar -C "$root" -x --exclude=dev
chmod 755 "$root"
cp "$@" "$root/bin/"
# Cargo sets a library path for what it runs, which would hide where a program itself looks.
for library in $(env -u LD_LIBRARY_PATH ldd "$@" | grep -o '[[:space:]]/[^ ]*' | sort -u); do
    case $library in
    # A toolchain finds its own libraries beside its programs, so they move with them.
    */../lib/*) directory=/lib ;;
    *) directory=$(dirname "$library") ;;
    esac
    mkdir -p "$root$directory"
    cp "$library" "$root$directory/"
done
tar -C "$root" --owner=0 --group=0 -c . | docker import - "$tag" >/dev/null
docker image inspect --format '{{.Id}}' "$tag"
