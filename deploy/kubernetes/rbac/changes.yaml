# What a rollback, a restart, scaling and kubernetes_set need, beside reads.yaml.
# Apply it in each namespace that Nod may change: kubectl apply -n shop -f changes.yaml
# Whoever may set a workload's image can reach the Secrets that its pods mount.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nod-changes}
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments/scale, statefulsets/scale]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods/eviction]  # for a StatefulSet's stuck pod
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nod-changes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nod-changes}
subjects: [{kind: ServiceAccount, name: nod-worker, namespace: nod}]
