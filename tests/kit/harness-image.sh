#!/bin/sh
# Prints the id of a Debian image with git and mini-swe-agent, and builds it first if this script has changed.
# It has no pip, so `cordon image build` must find its own.
set -eu
tag=cordon-test-harnesses:$(cksum <"$0" | cut -d' ' -f1)
docker image inspect --format '{{.Id}}' "$tag" 2>/dev/null | grep sha256 && exit

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --include=git,python3 bookworm "$root" >&2
rm "$root"/var/cache/apt/archives/*.deb
pip3 install --quiet --python-version 3.11 --only-binary :all: --target "$root/opt/mini" mini-swe-agent==2.4.6 >&2
tar -C "$root" -c . | docker import - "$tag"
