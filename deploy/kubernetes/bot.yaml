apiVersion: apps/v1
kind: Deployment
metadata:
  name: nod-bot
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: nod, app.kubernetes.io/component: bot}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nod, app.kubernetes.io/component: bot}
    spec:
      terminationGracePeriodSeconds: 45  # keep it 15 s or more above workers.grace
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: bot
          image: nod
          args: [bot]
          envFrom:
            - secretRef: {name: nod-bot}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: nod-redis, key: password}
            - name: REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@nod-redis:6379/0
            - name: PORT
              value: "3000"
          ports:
            - {name: http, containerPort: 3000}
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 150
          # Not /healthz: a bot must take alerts while Slack is away.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          # Not /healthz: it fails while Redis or Slack is away, and a restart brings back neither.
          livenessProbe:
            tcpSocket: {port: http}
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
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
---
# For Prometheus and, in HTTP mode, your ingress.
apiVersion: v1
kind: Service
metadata:
  name: nod-bot
spec:
  selector: {app.kubernetes.io/name: nod, app.kubernetes.io/component: bot}
  ports:
    - {name: http, port: 3000, targetPort: http}
