#!/bin/sh
# Prints the id of an image of Debian's PostgreSQL, of Debian's Redis, or of a Python that can talk
# to both. The first two are laid out like the official images. The image `docker` has Docker's
# daemon, Compose, and a Python with Testcontainers.
# Usage: image.sh postgres|redis|python|docker
#
# The first call downloads the packages, and keeps the file systems in target/databases. Later
# calls need no network, also on another engine. Nothing is installed on the host.
set -eu
umask 022

here=$(cd "$(dirname "$0")" && pwd)
version=$(cat "$here"/*.sh | cksum | cut -d' ' -f1)
cache=$here/../../../target/databases
name=${1:-}

case $name in
postgres)
    set -- -c 'ENTRYPOINT ["entry-point"]' -c 'CMD ["postgres"]' -c 'EXPOSE 5432' \
        -c 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin:/usr/lib/postgresql/15/bin' \
        -c 'ENV LANG=C.UTF-8' -c 'ENV PGDATA=/var/lib/postgresql/data' \
        -c 'VOLUME /var/lib/postgresql/data'
    ;;
redis)
    set -- -c 'ENTRYPOINT ["entry-point"]' -c 'CMD ["redis-server"]' -c 'EXPOSE 6379' \
        -c 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin' -c 'VOLUME /data' -c 'WORKDIR /data'
    ;;
python)
    set -- -c 'CMD ["python3"]' -c 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin'
    ;;
docker)
    # Only the tests of microVMs need this image, so it is made apart from the others.
    cache=$cache-docker
    set -- -c 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'
    ;;
*)
    echo "Usage: image.sh postgres|redis|python|docker" >&2
    exit 2
    ;;
esac

# Tests ask for the images at the same time.
mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9

if [ ! -d "$cache/$version" ]; then
    rm -rf "$cache"/[0-9]* "$cache/new"
    mkdir "$cache/new"
    (cd "$cache/new" && sh "$here/unpack.sh" "$name" >&2)
    mv "$cache/new" "$cache/$version"
fi

tag=cordon-test-$name:$version
docker image inspect --format '{{.Id}}' "$tag" 2>/dev/null | grep sha256 && exit
docker import "$@" - "$tag" <"$cache/$version/$name.tar" >/dev/null
docker image inspect --format '{{.Id}}' "$tag"
