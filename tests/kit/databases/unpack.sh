#!/bin/sh
# Writes postgres.tar, redis.tar and python.tar to the current directory, from Debian's packages.
# With the argument `docker`, it writes docker.tar instead.
# It only unpacks them. That needs no root, and is several times quicker than an installation.
set -eu

here=$(dirname "$0")
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
if ! command -v apt-get >/dev/null || [ ! -e $keyring ]; then
    echo "The tests of databases need apt-get and $keyring: run 'make deps'." >&2
    exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# This apt has lists of its own, and believes that nothing is installed. It keeps the host's other
# settings, such as a proxy.
mkdir -p "$work/lists/partial" "$work/debs"
echo "deb [signed-by=$keyring] http://deb.debian.org/debian bookworm main" >"$work/sources.list"
cat >"$work/apt.conf" <<END
Dir::Etc::SourceList "$work/sources.list";
Dir::Etc::SourceParts "/dev/null";
Dir::State::Lists "$work/lists";
Dir::State::status "/dev/null";
Dir::Cache "$work";
Dir::Cache::pkgcache "pkgcache.bin";
Acquire::Languages "none";
Acquire::Retries "3";
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
#clear APT::Update;
#clear Acquire::IndexTargets::deb::DEP-11;
END
apt() { apt-get --config-file "$work/apt.conf" "$@"; }
apt update -qq --error-on=any

# These serve only an installation, git's scripts or PostgreSQL's JIT compiler, and are large.
unused='perl|^(libllvm|libz3|locales|libc-l10n|dpkg|debconf|passwd|git-man|postgresql-.*common)'

# Unpacks some packages, with a shell and all that they depend on, into $root.
# Usage: unpack IMAGE PACKAGE...
unpack() {
    root=$work/$1
    shift
    plan=$(apt install --simulate dash coreutils grep sed libc-bin "$@")
    packages=$(echo "$plan" | awk '$1 == "Inst" { print $2 }' | grep -Ev "$unused")
    # shellcheck disable=SC2086
    (cd "$work/debs" && apt download -qq $packages)
    for package in $packages; do
        dpkg-deb --extract "$work/debs/$package"_*.deb "$root"
    done

    (cd "$root/usr/share" && rm -rf doc info locale man)
    mkdir -p "$root/run" "$root/tmp" "$root/var" "$root/usr/local/bin"
    chmod 1777 "$root/tmp"
    ln -s /run "$root/var/run"
    echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
    echo 'root:x:0:' >"$root/etc/group"
}

# Gives $root a server's user and entry point.
# Usage: add_server NAME HOME
add_server() {
    echo "$1:x:999:999::$2:/bin/sh" >>"$root/etc/passwd"
    echo "$1:x:999:" >>"$root/etc/group"
    install -m 755 "$here/$1-entry-point.sh" "$root/usr/local/bin/entry-point"
}

# Writes the archive of $root, in which root owns everything.
pack() {
    tar -C "$root" --numeric-owner --owner=0 --group=0 -cf "${root##*/}.tar" .
}

# Adds an empty directory of the server's user to the archive of $root.
# Usage: add_directory MODE PATH
add_directory() {
    mkdir "$root/$2"
    tar -C "$root" --numeric-owner --owner=999 --group=999 --mode="$1" -rf "${root##*/}.tar" "./$2"
}

if [ "${1:-}" = docker ]; then
    unpack docker git busybox-static docker.io docker-compose iptables ca-certificates \
        python3-pytest python3-psycopg2
    # These are the links and the files that an installation would make.
    ln -s iptables-nft "$root/usr/sbin/iptables"
    ln -s ip6tables-nft "$root/usr/sbin/ip6tables"
    for applet in $("$root/bin/busybox" --list); do
        [ -e "$root/bin/$applet" ] || ln -s busybox "$root/bin/$applet"
    done
    pip3 install --quiet --python-version 3.11 --only-binary :all: --target "$root/opt/python" \
        testcontainers==4.13.3
    libraries=$(echo "$root"/lib/*-linux-gnu "$root"/usr/lib/*-linux-gnu | tr ' ' :)
    env -i PYTHONHOME="$root/usr" "$root"/lib/*-linux-gnu/ld-linux*.so.* --library-path "$libraries" \
        "$root/usr/bin/python3" -m compileall -qq "$root/usr/lib/python3.11" "$root/usr/lib/python3"
    pack
    exit
fi

unpack postgres postgresql-15 libnss-wrapper
add_server postgres /var/lib/postgresql
rm -r "$root"/usr/lib/postgresql/15/lib/llvmjit* "$root/usr/lib/postgresql/15/lib/bitcode"
echo "listen_addresses = '*'" >>"$root/usr/share/postgresql/15/postgresql.conf.sample"
# Without this link, initdb spends seconds on comparing every time zone with the system's.
ln -s /usr/share/zoneinfo/Etc/UTC "$root/etc/localtime"
mkdir -p "$root/var/lib"
pack
add_directory 1777 var/lib/postgresql
add_directory 1777 var/lib/postgresql/data
add_directory 3777 run/postgresql

unpack redis redis-server
add_server redis /home/redis
pack
add_directory 755 data

unpack python git python3-pytest python3-psycopg2 python3-redis
# A sandbox's root is read-only, so Python would compile these modules again in every step. The
# image's own loader runs its Python here, whatever C library the host has.
libraries=$(echo "$root"/lib/*-linux-gnu "$root"/usr/lib/*-linux-gnu | tr ' ' :)
env -i PYTHONHOME="$root/usr" "$root"/lib/*-linux-gnu/ld-linux*.so.* --library-path "$libraries" \
    "$root/usr/bin/python3" -c 'import pdb, psycopg2, pytest, redis, _pytest.junitxml'
pack
