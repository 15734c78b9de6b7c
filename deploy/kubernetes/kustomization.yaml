# docs/deploying.md lists the secrets to create first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nod
resources: [bot.yaml, worker.yaml, redis.yaml]
images:
  - name: nod
    newName: nod  # where you pushed it
    newTag: 0.2.0
configMapGenerator:  # its name follows its content, so a change restarts both sides
  - name: nod-config
    files: [config/nod.toml]  # and your tool files
  - name: nod-runbooks  # A ConfigMap has no folders, so this one is mounted as runbooks/.
    files: []  # such as config/runbooks/restart_pooler.toml
