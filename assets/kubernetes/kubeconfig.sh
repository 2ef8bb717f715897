#!/bin/sh
# Prints a kubeconfig for the account that cordon.yaml makes, on kubectl's current cluster.
# Usage: kubeconfig.sh [NAMESPACE OF THE ACCOUNT]
set -eu
namespace=${1:-cordon-daemon}

kubectl wait --namespace "$namespace" --for 'jsonpath={.data.token}' secret/cordon-token >/dev/null
token=$(kubectl get --namespace "$namespace" secret/cordon-token -o 'jsonpath={.data.token}')
of_the_cluster() {
    kubectl config view --minify --flatten -o "jsonpath={.clusters[0].cluster.$1}"
}
server=$(of_the_cluster server)
authority=$(of_the_cluster certificate-authority-data)

cat <<END
apiVersion: v1
kind: Config
current-context: cordon
contexts:
  - name: cordon
    context: {cluster: cordon, user: cordon}
users:
  - name: cordon
    user:
      token: $(echo "$token" | base64 -d)
clusters:
  - name: cordon
    cluster:
      server: $server
      ${authority:+certificate-authority-data: $authority}
END
