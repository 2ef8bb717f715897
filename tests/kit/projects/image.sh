#!/bin/sh
# Prints the id of an image that stands in for a language's official one, and builds it first if
# this script has changed. Building needs root and Debian's packages.
# Usage: image.sh base|python|rust|maven
set -eu
umask 022

tag=cordon-test-project-$1:$(cksum <"$0" | cut -d' ' -f1)
docker image inspect --format '{{.Id}}' "$tag" 2>/dev/null | grep sha256 && exit

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
chmod 755 "$context"

# Builds on the base image. The arguments are Debian's packages, and standard input has more steps.
build() {
    {
        echo "FROM $(sh "$0" base)"
        echo "RUN apt-get update -qq && apt-get install -qqy --no-install-recommends $*"
        cat
    } >"$context/Dockerfile"
    DOCKER_BUILDKIT=0 docker build --force-rm --network host --tag "$tag" "$context" >&2
}

case $1 in
base)
    debootstrap --variant=minbase --include=git,ca-certificates trixie "$context" >&2
    rm "$context"/var/cache/apt/archives/*.deb
    tar -C "$context" -c . | docker import - "$tag" >&2
    ;;
python)
    # The official image has `python`, and lets pip install outside a virtual environment.
    build python3-pip python-is-python3 <<END
RUN rm /usr/lib/python3*/EXTERNALLY-MANAGED
END
    ;;
rust)
    toolchain=$(rustc --print sysroot)
    mkdir "$context/bin"
    cp "$toolchain/bin/cargo" "$toolchain/bin/rustc" "$toolchain/bin/rustdoc" "$context/bin"
    cp -r "$toolchain/lib" "$context/lib"
    build gcc libc6-dev <<END
COPY bin /usr/local/bin
COPY lib /usr/local/lib
ENV CARGO_HOME=/usr/local/cargo
END
    ;;
maven)
    # Surefire asks `ps` whether Maven is still there.
    build maven default-jdk-headless procps <<END
ENV MAVEN_CONFIG=/root/.m2
END
    ;;
*)
    echo "There is no image called $1." >&2
    exit 1
    ;;
esac
docker image inspect --format '{{.Id}}' "$tag"
