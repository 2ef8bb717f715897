#!/bin/sh
# Prints the path of Debian's kernel for clouds, which the tests' guests boot.
#
# The first call downloads the package, and unpacks it into target/kernel. Nothing is installed on
# the host.
set -eu
umask 022

cache=$(cd "$(dirname "$0")/../.." && pwd)/target/kernel
if [ ! -d "$cache" ]; then
    rm -rf "$cache.new"
    mkdir -p "$cache.new"
    cd "$cache.new"
    package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2; exit }')
    apt-get download -qq "$package" >&2
    dpkg-deb -x ./*.deb .
    rm ./*.deb
    [ -e lib ] || ln -s usr/lib lib
    PATH=$PATH:/usr/sbin:/sbin depmod -b . "$(ls lib/modules)"
    mv "$cache.new" "$cache"
fi
ls "$cache"/boot/vmlinuz-*
