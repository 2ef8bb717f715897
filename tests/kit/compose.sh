#!/bin/sh
# Prints the path of the Compose that the benchmark compares with, which is conda-forge's.
# scripts/tool would prefer an installed one, and Debian 12's has no `up --wait`.
set -eu

version=2.40.1
prefix=$(cd "$(dirname "$0")/../.." && pwd)/target/tools/docker-compose-$version
if [ ! -x "$prefix/bin/docker-compose" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba (https://mamba.readthedocs.io), which fetches Compose." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$prefix" \
        --override-channels --channel conda-forge "docker-compose=$version" >&2
fi
echo "$prefix/bin/docker-compose"
