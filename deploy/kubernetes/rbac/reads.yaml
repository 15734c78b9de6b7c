# What the read tools of [tools.kubernetes] need. It grants nothing on Secrets.
apiVersion: v1
kind: ServiceAccount
metadata: {name: nod-worker, namespace: nod}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nod-reads}
rules:  # add your custom kinds, for kubernetes_diagnose and kubernetes_get
  - apiGroups: [""]
    resources: [pods, events, services, configmaps, persistentvolumeclaims, resourcequotas, limitranges]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets, controllerrevisions]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [get, list]
---
# With tools.kubernetes.namespaces, use a RoleBinding in each of those namespaces in place of this one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nod-reads}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nod-reads}
subjects: [{kind: ServiceAccount, name: nod-worker, namespace: nod}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nod-reads-nodes}
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nod-reads-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nod-reads-nodes}
subjects: [{kind: ServiceAccount, name: nod-worker, namespace: nod}]
