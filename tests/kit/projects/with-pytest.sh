#!/bin/sh
# Prints the id of an image that is IMAGE with pytest, and builds it first if there is none.
# WHEELS is a directory with the wheels of pytest and of what it depends on.
# Usage: with-pytest.sh IMAGE WHEELS
set -eu

tag=cordon-test-project-pytest:$(echo "$1" | cat - "$0" | cksum | cut -d' ' -f1)
docker image inspect --format '{{.Id}}' "$tag" 2>/dev/null | grep sha256 && exit

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
cp -r "$2" "$context/wheels"
cat >"$context/Dockerfile" <<END
FROM $1
COPY wheels /wheels
RUN pip install --quiet --no-index --find-links /wheels pytest
END
DOCKER_BUILDKIT=0 docker build --force-rm --network none --tag "$tag" "$context" >&2
docker image inspect --format '{{.Id}}' "$tag"
