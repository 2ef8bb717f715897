#!/bin/sh
# Prints the path of a Gitea program. Unless one is installed, it comes from conda-forge, into the directory $1.
set -eu
command -v gitea && exit
if [ ! -x "$1/bin/gitea" ]; then
    command -v micromamba >/dev/null || { echo "Install Gitea or micromamba, or set CORDON_GITEA to the program." >&2; exit 1; }
    micromamba create --yes --quiet --prefix "$1" --channel conda-forge gitea=1.25.5 >&2
fi
echo "$1/bin/gitea"
