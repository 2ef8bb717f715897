#!/bin/sh
# Prints the path of llama.cpp's server. If there is none on PATH, it installs conda-forge's first.
# Usage: llama-server.sh CACHE
set -eu

command -v llama-server && exit

prefix=$1/llama.cpp
# The mark comes last, so that an interrupted installation is done again.
if [ ! -e "$prefix/installed" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "This needs llama.cpp. Put its llama-server on PATH, or install micromamba" >&2
        echo "(https://mamba.readthedocs.io), which then fetches it from conda-forge. Then try again." >&2
        exit 1
    fi
    echo "Installing llama.cpp, about 1 GB, into $prefix" >&2
    rm -rf "$prefix"
    # The builds for a GPU are far larger, and this model does not need one.
    CONDA_PKGS_DIRS=$1/packages micromamba create --quiet --yes --prefix "$prefix" \
        --override-channels --channel conda-forge 'llama.cpp=9222=cpu*' >&2
    touch "$prefix/installed"
fi
echo "$prefix/bin/llama-server"
