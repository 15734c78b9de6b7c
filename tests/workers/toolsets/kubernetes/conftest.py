from tests.harness.kubernetes.fixtures import cluster, tools  # noqa: F401
