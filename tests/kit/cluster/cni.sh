#!/bin/sh
# The network plugin of the tests' cluster. It joins each pod to one bridge, and sets no sysctl.
#
# It stands in for a plugin that enforces the shipped policies, and does not read them. It cuts off
# every pod but the beacons. In a namespace whose name starts with `open-` it cuts off none, and in
# one that starts with `closed-` it cuts off the beacons too.
set -eu
cat >/dev/null
case $CNI_COMMAND in
VERSION) echo '{"cniVersion": "0.3.1", "supportedVersions": ["0.3.1"]}'; exit ;;
ADD) ;;
*) exit ;;
esac
in_the_pod() { nsenter --net="$CNI_NETNS" "$@"; }

if [ "${0##*/}" = loopback ]; then
    in_the_pod ip link set lo up
    echo '{"cniVersion": "0.3.1"}'
    exit
fi

number=$(flock "$CLUSTER_DIR/addresses" sh -c 'echo >>"$0"; wc -l <"$0"' "$CLUSTER_DIR/addresses")
address=10.244.$((number / 250 + 1)).$((number % 250 + 1))/16
ip link add "pod$number" master pods up type veth peer name eth0 netns "${CNI_NETNS##*/}"
printf 'address add %s dev eth0\nlink set eth0 up\n' "$address" | in_the_pod ip -batch -

case $CNI_ARGS in
*K8S_POD_NAMESPACE=closed-*) is_cut_off=true ;;
*K8S_POD_NAMESPACE=open-* | *-beacon-*) is_cut_off=false ;;
*) is_cut_off=true ;;
esac
if $is_cut_off; then
    in_the_pod nft 'table inet cut_off {
        chain outgoing { type filter hook output priority 0; oifname "eth0" drop; }
        chain incoming { type filter hook input priority 0; iifname "eth0" drop; }
    }'
fi
cat <<END
{"cniVersion": "0.3.1", "interfaces": [{"name": "eth0", "sandbox": "$CNI_NETNS"}],
 "ips": [{"version": "4", "address": "$address", "interface": 0}]}
END
