#!/bin/sh
# Downloads a project into DIRECTORY/NAME-VERSION, unless it is there. That directory gets the
# project's `source`, and a `mirror` with a directory for each host that its dependencies come from.
# It also makes the mirror's certificate in DIRECTORY, and prints the id of the project's image.
# Usage: fetch.sh DIRECTORY python|rust|maven NAME VERSION
set -eu
umask 022

scripts=$(dirname "$(realpath "$0")")
downloads=$1
language=$2
name=$3
version=$4
project=$downloads/$name-$version
toolchain=$(sh "$scripts/image.sh" "$language")

# Runs a script in the toolchain's image, with the current directory as its own.
in_image() {
    docker run --rm --network host --volume "$PWD:/work" --workdir /work "$toolchain" sh -ec "$1"
}

fetch_python() {
    pip3 download --quiet --no-deps --no-binary "$name" --dest sdist "$name==$version"
    tar -xf sdist/* --strip-components 1 -C source
    # A checkout has neither of the files in which a release records its version.
    find source \( -name PKG-INFO -o -name _version.py \) -delete

    python=$(in_image 'python -c "import platform; print(platform.python_version())"')
    pip3 download --quiet --only-binary :all: --python-version "$python" --dest wheels \
        "$name[test,tests]==$version" pytest editables hatch-vcs hatchling setuptools-scm
    for wheel in wheels/*; do
        package=$(basename "$wheel" | cut -d- -f1 | tr 'A-Z_.' 'a-z--')
        install -D -m 644 -t "mirror/pypi.org/simple/$package" "$wheel"
    done
}

fetch_rust() {
    export CARGO_HOME="$PWD/cargo"
    # Each manifest gets a workspace of its own, because Cordon's is above this directory.
    mkdir -p user/src && touch user/src/lib.rs
    printf '[package]\nname = "user"\n[dependencies]\n%s = "=%s"\n[workspace]\n' \
        "$name" "$version" >user/Cargo.toml
    cargo fetch --quiet --manifest-path user/Cargo.toml
    tar -xf cargo/registry/cache/*/"$name-$version.crate" --strip-components 1 -C source
    rm -f source/Cargo.toml.orig source/.cargo_vcs_info.json

    cp -r source copy && printf '\n[workspace]\n' >>copy/Cargo.toml
    cargo fetch --quiet --manifest-path copy/Cargo.toml

    # Cargo's cache of the index has the index's own lines, between NUL characters.
    index=$PWD/mirror/index.crates.io
    (cd cargo/registry/index/*/.cache && find . -type f | while read -r file; do
        mkdir -p "$index/$(dirname "$file")"
        tr '\0' '\n' <"$file" | grep -a '^{' >"$index/$file"
    done)
    echo '{"dl": "https://static.crates.io/{crate}-{version}.crate"}' >"$index/config.json"
    install -D -m 644 -t mirror/static.crates.io cargo/registry/cache/*/*.crate
}

# Maven Central is not used. The mirror holds Debian's builds of the plugins and the dependencies.
fetch_maven() {
    mkdir -p mirror/repo.maven.apache.org
    in_image "
        sed -n 's/^deb /deb-src /p' /etc/apt/sources.list >/etc/apt/sources.list.d/sources.list
        apt-get update -qq
        apt-get source -qq --download-only $name
        apt-get build-dep -qqy --no-install-recommends $name
        cp -rL /usr/share/maven-repo mirror/repo.maven.apache.org/maven2"
    tar -xf "${name}_$version".orig.tar.* --strip-components 1 -C source
    python3 "$scripts/fit_pom.py" source/pom.xml mirror/repo.maven.apache.org/maven2
}

if [ ! -d "$project" ]; then
    rm -rf "$project.partial"
    mkdir -p "$project.partial/source"
    (cd "$project.partial" && "fetch_$language" >&2)
    mv "$project.partial" "$project"
fi

cd "$downloads"
if [ ! -f mirror.pem ]; then
    hosts=DNS:pypi.org,DNS:index.crates.io,DNS:static.crates.io,DNS:repo.maven.apache.org
    openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=mirror \
        -addext "subjectAltName=$hosts" -keyout mirror.key -out mirror.crt 2>/dev/null
    cat mirror.crt mirror.key >mirror.pem
fi
echo "$toolchain"
