# What kubernetes_drain and kubernetes_uncordon need, beside reads.yaml. These rights are cluster-wide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nod-drains}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nod-drains}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nod-drains}
subjects: [{kind: ServiceAccount, name: nod-worker, namespace: nod}]
