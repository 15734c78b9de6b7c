# Optional: moves audit records older than a week out of Redis, every night. Back the volume up.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nod-archive
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        metadata:  # the network policy lets only these reach Redis
          labels: {app.kubernetes.io/name: nod, app.kubernetes.io/component: archive}
        spec:
          restartPolicy: OnFailure
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: archive
              image: nod
              args: [audit, archive, --to, /var/lib/nod-audit, --until, 7d]
              env:
                - name: REDIS_PASSWORD
                  valueFrom:
                    secretKeyRef: {name: nod-redis, key: password}
                - name: REDIS_URL
                  value: redis://:$(REDIS_PASSWORD)@nod-redis:6379/0
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: archive, mountPath: /var/lib/nod-audit}
          volumes:
            - name: archive
              persistentVolumeClaim: {claimName: nod-audit}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: nod-audit
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
