#!/bin/sh
# Starts the cluster in the namespaces that run.sh has made, and then runs the command.
set -eu
[ $$ = 1 ] || { echo "Use run.sh." >&2; exit 1; }
here=$(dirname "$0")
kind=$1
shift
cd_back=$PWD
cd "$CLUSTER_DIR"

mount --bind -o ro /proc/sys /proc/sys
ip link set lo up
ip link add pods type bridge
ip address add 10.244.0.1/16 dev pods
ip link set pods up
ulimit -n 16384
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY

# Waits for a command to succeed. The first argument names the log that says why it did not.
await() {
    log=$1
    shift
    gives_up=$(($(date +%s) + 60))
    while [ "$(date +%s)" -lt $gives_up ]; do
        "$@" >awaited.log 2>&1 && return
        sleep 0.3
    done
    tail -n 15 "$log" awaited.log >&2
    exit 1
}

token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens
openssl genrsa -out accounts.key 2048 2>/dev/null
cat >kubeconfig <<END
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
users: [{name: admin, user: {token: "$token"}}]
clusters:
  - name: test
    cluster: {server: "https://localhost:6443", certificate-authority: $PWD/certs/apiserver.crt}
END
export KUBECONFIG="$PWD/kubeconfig" KUBECACHEDIR="$PWD/cache"

# The tests read from this log what Cordon's accounts have asked for.
cat >audit.yaml <<END
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules: [{level: Metadata, userGroups: ["system:serviceaccounts"]}]
END

# A simulated node speaks WebSockets, so the API server must pass those on as they are.
translates=$([ "$kind" = node ] && echo true || echo false)
etcd --data-dir etcd >etcd.log 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certs \
    --advertise-address 10.244.0.1 --service-cluster-ip-range 10.96.0.0/24 \
    --token-auth-file tokens --authorization-mode RBAC \
    --service-account-issuer https://cluster.test --service-account-key-file accounts.key \
    --service-account-signing-key-file accounts.key \
    --kubelet-preferred-address-types InternalIP \
    --audit-policy-file audit.yaml --audit-log-path audit.log \
    --runtime-config admissionregistration.k8s.io/v1beta1=true \
    --feature-gates "MutatingAdmissionPolicy=true,TranslateStreamCloseWebsocketRequests=$translates" \
    >apiserver.log 2>&1 &
await apiserver.log kubectl get --raw /readyz

kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --service-account-private-key-file accounts.key --flex-volume-plugin-dir "$PWD/plugins" \
    --controllers serviceaccount,serviceaccount-token,resourcequota,root-ca-cert-publisher \
    >controllers.log 2>&1 &
kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0 >scheduler.log 2>&1 &

if [ "$kind" = node ]; then
    # shellcheck source=tests/kit/cluster/node.sh
    . "$here/node.sh"
fi
await controllers.log kubectl get serviceaccount default

cd "$cd_back"
CORDON_TEST_CLUSTER=$CLUSTER_DIR "$@"
