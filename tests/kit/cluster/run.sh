#!/bin/sh
# Runs a command, as root, beside a Kubernetes cluster that exists only for it. KUBECONFIG names
# that cluster. With `no-node` it is only a control plane.
# Usage: run.sh node|no-node COMMAND...
#
# A kubelet would change settings of the whole kernel. So the cluster gets its own mounts, network,
# process ids and cgroups, and cannot write to /proc/sys. The last lines check that this held.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
[ "$(id -u)" = 0 ] || { echo "A private cluster needs root." >&2; exit 1; }
if [ "$1" = node ] && [ ! -d /sys/fs/cgroup/memory ]; then
    echo "The tests' kubelet is set up only for a host with cgroup v1." >&2
    exit 1
fi

# The figures and the test of the role are for these versions.
tool() { PINNED=1 "$here/../../../scripts/tool" "$@"; }
servers=$(tool kube-apiserver 1.34.3 kubernetes-server)
kubectl=$(tool kubectl 1.34.3 kubernetes-client)
etcd=$(tool etcd 3.4.16)
PATH=${servers%/*}:${kubectl%/*}:${etcd%/*}:$PATH

CLUSTER_DIR=$(mktemp -d /tmp/cordon-cluster-XXXXXX)
export CLUSTER_DIR
name=${CLUSTER_DIR##*/}
clean() {
    # The kernel needs a moment to end the cluster's processes.
    for _ in $(seq 50); do
        find /sys/fs/cgroup -depth -type d -path "*/$name*" -delete 2>/dev/null && break
        sleep 0.2
    done
    rm -rf "$CLUSTER_DIR"
}
trap clean EXIT
trap 'exit 130' INT TERM

# Only settings can be written, so this leaves the kernel's counters out. The last id is both.
settings() {
    find /proc/sys -type f -perm -644 ! -name ns_last_pid -exec grep -s '' {} + | sort
    nft --stateless list ruleset 2>/dev/null
    iptables-legacy-save 2>/dev/null | sed '/^#/d; s/\[[0-9:]*\]//'
}
settings >"$CLUSTER_DIR/settings"

# The cluster's cgroups go below those of this script, whose limits so still hold.
enter_new_cgroups() {
    for controller in cpu cpuacct cpuset memory devices freezer blkio pids; do
        own=$(sed -n "s/^[0-9]*:\([a-z_]*,\)*$controller\(,[a-z_]*\)*://p" /proc/self/cgroup)
        parent=/sys/fs/cgroup/$controller${own%/"$name"}
        mkdir -p "$parent/$name"
        if [ $controller = cpuset ]; then
            for file in cpus mems; do cat "$parent/cpuset.$file" >"$parent/$name/cpuset.$file"; done
        fi
        echo 0 >"$parent/$name/cgroup.procs"
    done
}
status=0
(
    if [ "$1" = node ]; then enter_new_cgroups; fi
    exec unshare --mount --net --cgroup --uts --ipc --pid --kill-child --mount-proc \
        sh "$here/inside.sh" "$@"
) || status=$?

if ! settings | diff "$CLUSTER_DIR/settings" -; then
    echo "The host's sysctls or its firewall have changed, as shown above." >&2
    exit 1
fi
echo "The host's sysctls and its firewall are as they were." >&2
exit $status
