#!/bin/sh
# Runs a command, as root, beside an engine that exists only for it. DOCKER_HOST names that engine.
# Usage: private-engine.sh gvisor|podman|podman-rootless COMMAND...
#
# Both get their own network, mounts and process ids. So the host's engine, bridges and firewall are
# out of reach, and the kernel ends every process that is left, such as those of a runsc that failed.
set -eu

if [ $$ != 1 ]; then
    [ "$(id -u)" = 0 ] || { echo "A private engine needs root." >&2; exit 1; }
    ENGINE_DIR=$(mktemp -d /tmp/cordon-engine-XXXXXX)
    export ENGINE_DIR
    # Podman's cgroup has a fixed name, so it is ours only if it is not there yet.
    theirs=$(find /sys/fs/cgroup -maxdepth 2 -name libpod_parent)
    clean() {
        [ -n "$theirs" ] || find /sys/fs/cgroup -depth -type d -path '*/libpod_parent*' -delete || true
        find /sys/fs/cgroup -depth -type d -path "*/${ENGINE_DIR##*/}*" -delete || true
        rm -rf "$ENGINE_DIR"
    }
    trap clean EXIT
    trap 'exit 130' INT TERM
    unshare --net --pid --kill-child --mount-proc sh "$0" "$@"
    exit
fi

kind=$1
shift
cgroup=/${ENGINE_DIR##*/}
cd_back=$PWD
cd "$ENGINE_DIR"
chmod 755 .
ip link set lo up
# The engines keep locks, sockets and caches at fixed paths.
mount -t tmpfs -o mode=755 tmpfs /run
for fixed in /dev/shm /etc/docker /etc/cni /var/lib/containers /var/lib/cni; do
    mkdir -p $fixed
    mount -t tmpfs tmpfs $fixed
done
export DOCKER_HOST="unix://$ENGINE_DIR/run/engine.sock"
mkdir run

# The second runtime lacks an argument, so that a test can see what Cordon says about it.
gvisor() {
    runsc=$(command -v runsc)
    cat >daemon.json <<END
{
  "hosts": ["$DOCKER_HOST"],
  "data-root": "$PWD/data",
  "storage-driver": "vfs",
  "cgroup-parent": "$cgroup",
  "exec-opts": ["native.cgroupdriver=cgroupfs"],
  "iptables": false,
  "runtimes": {
    "runsc": { "path": "$runsc", "runtimeArgs": ["--network=none", "--host-uds=open"] },
    "runsc-no-sockets": { "path": "$runsc", "runtimeArgs": ["--network=none"] }
  }
}
END
    exec dockerd --config-file daemon.json
}

# The arguments come before `podman`. Unlike crun, runc also works where both versions of cgroups are mounted.
podman_service() {
    cat >containers.conf <<END
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
END
    exec env -u DOCKER_HOST CONTAINERS_CONF="$PWD/containers.conf" HOME="$PWD/run" XDG_RUNTIME_DIR="$PWD/run" "$@" \
        podman --root "$PWD/run/data" --storage-driver vfs system service --time 0 "$DOCKER_HOST"
}

# The user and its subordinate ids exist in this mount namespace alone.
podman_rootless() {
    id=54321
    { cat /etc/passwd; echo "cordon-test:x:$id:$id::$PWD/run:/bin/sh"; } >passwd
    { cat /etc/group; echo "cordon-test:x:$id:"; } >group
    echo cordon-test:200000:65536 | tee subuid >subgid
    for file in passwd group subuid subgid; do mount --bind $file /etc/$file; done
    chown $id:$id run
    podman_service setpriv --reuid $id --regid $id --clear-groups
}

case $kind in
gvisor) gvisor >engine.log 2>&1 & ;;
podman) podman_service >engine.log 2>&1 & ;;
podman-rootless) podman_rootless >engine.log 2>&1 & ;;
*) echo "There is no engine called $kind." >&2; exit 2 ;;
esac
if ! timeout 60 sh -c "until docker version >/dev/null 2>&1; do kill -0 $! || exit; sleep 0.1; done"; then
    cat engine.log >&2
    exit 1
fi
# As with Docker, the socket's group may use it.
chmod g+rw run/engine.sock

cd "$cd_back"
CORDON_TEST_ENGINE=$kind "$@"
