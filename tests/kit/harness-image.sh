#!/bin/sh
# Prints the id of an image with Claude Code and Codex, from their makers' PyPI packages, on top of
# the tests' image and this host's bash. It builds that first if this script has changed.
set -eu

tag=cordon-test-harnesses:$(cksum <"$0" | cut -d' ' -f1)
docker image inspect --format '{{.Id}}' "$tag" 2>/dev/null | grep sha256 && exit

root=$(mktemp -d)
base=$(docker create "$(sh "$(dirname "$0")/image.sh")")
trap 'rm -rf "$root"; docker rm -v "$base" >/dev/null' EXIT
docker export "$base" | tar -C "$root" -x --exclude=dev
chmod 755 "$root"
pip3 install --quiet --no-deps --target "$root/opt" claude-agent-sdk==0.2.205 openai-codex-cli-bin==0.169.0 >&2
ln -s /opt/claude_agent_sdk/_bundled/claude /opt/codex_cli_bin/bin/codex "$root/bin/"
cp "$(command -v bash)" "$root/bin/"
for library in $(ldd "$root/bin/bash" "$root"/opt/claude_agent_sdk/_bundled/claude | grep -o '[[:space:]]/[^ ]*'); do
    mkdir -p "$root$(dirname "$library")"
    cp "$library" "$root$library"
done
tar -C "$root" --owner=0 --group=0 -c . | docker import -c 'ENV SHELL=/bin/bash' - "$tag"
