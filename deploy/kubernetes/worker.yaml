apiVersion: apps/v1
kind: Deployment
metadata:
  name: nod-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: nod, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nod, app.kubernetes.io/component: worker}
    spec:
      terminationGracePeriodSeconds: 45  # keep it 15 s or more above workers.grace
      # For [tools.kubernetes], apply rbac/, make this true, and add `serviceAccountName: nod-worker`.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: nod
          args: [worker]
          envFrom:
            - secretRef: {name: nod-worker}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: nod-redis, key: password}
            - name: REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@nod-redis:6379/0
            - name: NOD_WORKER_PORT
              value: "3000"
          ports:
            - {name: http, containerPort: 3000}
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Not /healthz: it fails while Redis is away, and a restart would lose the results that wait for Redis.
          livenessProbe:
            tcpSocket: {port: http}
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nod, readOnly: true}
            - {name: runbooks, mountPath: /etc/nod/runbooks, readOnly: true}
            - {name: data, mountPath: /var/lib/nod}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: nod-config}
        - name: runbooks
          configMap: {name: nod-runbooks}
        - name: data
          emptyDir: {}
        - name: tmp
          emptyDir: {}
