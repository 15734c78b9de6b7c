"""Objects for the test cluster. Every workload has a password in its environment, which must never be shown."""

PASSWORD = "tr0ub4dor-and-3"


def manifest(version, kind, name, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def template(name="web", tag="1.0", pod=None, **container):
    settings = {"DB_HOST": "db", "DB_PASSWORD": PASSWORD, "LOG_LEVEL": "info"}
    app = {
        "name": "app",
        "image": f"shop/{name}:{tag}",
        "ports": [{"name": "http", "containerPort": 8080}],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
    } | container
    app["env"] = [{"name": key, "value": value} for key, value in settings.items()] + app.get("env", [])
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [app]} | (pod or {})}


def workload(name="web", tag="1.0", kind="Deployment", replicas=2, spec=None, **given):
    whole = {"selector": {"matchLabels": {"app": name}}, "template": template(name, tag, **given)}
    whole |= {} if kind == "DaemonSet" else {"replicas": replicas}
    return manifest("apps/v1", kind, name, spec=whole | (spec or {}))


def service(name="web", app="web", port=8080):
    return manifest(
        "v1", "Service", name, spec={"selector": {"app": app}, "ports": [{"port": 80, "targetPort": port}]}
    )


def autoscaler(name="web", least=2):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": 5}
    return manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=spec)


def budget(name="web", **spec):
    return manifest(
        "policy/v1", "PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": name}}} | spec
    )
