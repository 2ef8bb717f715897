# All that Cordon needs in a cluster. Apply it with: kubectl apply -f cordon.yaml
# docs/kubernetes.md explains each part.

# The steps run here. Whoever can make a pod can read its namespace's Secrets, so keep none here.
apiVersion: v1
kind: Namespace
metadata:
  name: cordon-runs
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/enforce-version: latest
---
# The daemon's account and its token live apart from the steps.
apiVersion: v1
kind: Namespace
metadata:
  name: cordon-daemon
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cordon
  namespace: cordon-daemon
---
# kubeconfig.sh reads this token. Delete the Secret to revoke the token.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: cordon-token
  namespace: cordon-daemon
  annotations:
    kubernetes.io/service-account.name: cordon
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cordon
  namespace: cordon-runs
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, list, watch]
  # A WebSocket needs `get`. From Kubernetes 1.35 on, it also needs `create`.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  # This is for the logs of services. A worker's output never reaches the cluster's logs.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Policies add up, so Cordon reads them all.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cordon
  namespace: cordon-runs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cordon
subjects:
  - kind: ServiceAccount
    name: cordon
    namespace: cordon-daemon
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: cordon-runs
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# A beacon takes a connection from anywhere, and closes it at once. So only the policy above keeps a
# step from reaching one, and that is how Cordon tells whether the policy is enforced.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: beacons
  namespace: cordon-runs
spec:
  podSelector:
    matchLabels: {cordon.role: beacon}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8788}]
  egress:
    - to: [{podSelector: {matchLabels: {cordon.role: beacon}}}]
      ports: [{port: 8788}]
---
# This has room for 20 steps with the default limits. A step that finds it full waits.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: cordon
  namespace: cordon-runs
spec:
  hard:
    pods: "30"
    requests.cpu: "12"
    limits.memory: 90Gi
