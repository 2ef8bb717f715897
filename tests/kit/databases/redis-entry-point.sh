#!/bin/sh
# The entry point of the tests' Redis. It takes the same steps as the official image's.
set -eu

[ "$1" = redis-server ] || exec "$@"

if [ "$(id -u)" = 0 ]; then
    chown -R redis .
    exec chroot --userspec=redis:redis --skip-chdir / "$0" "$@"
fi

# The official image's Redis is compiled with this default, so that other containers can reach it.
exec "$@" --protected-mode no
