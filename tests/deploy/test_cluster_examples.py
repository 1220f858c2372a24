"""Run the docstring examples of `cluster_enrol` and `cluster_status` against a real Kubernetes API server."""

import pytest

from tests.deploy.test_cluster import install, kubectl, workload
from tests.docs.test_docstring_examples import run_example
from tests.support.servers import until


@pytest.fixture(scope="module")
def example_namespaces(cluster):
    """Create the namespaces that the examples name."""
    for name in ("steelworks", "federation"):
        kubectl(cluster, "create", "namespace", name)


@pytest.fixture(autouse=True)
def default_kubeconfig(cluster, example_namespaces, monkeypatch, tmp_path):
    """Point the examples, which name no kubeconfig, to the tests' own API server."""
    monkeypatch.setenv("KUBECONFIG", str(cluster))
    monkeypatch.chdir(tmp_path)


def test_the_example_of_cluster_enrol_runs():
    run_example("cluster_enrol")


def test_the_example_of_cluster_status_runs(cluster):
    def controller_has_made_the_pod():
        replicas = kubectl(cluster, "get", "deployment/north-web", "-n", "steelworks", "-ojsonpath={.status.replicas}")
        return replicas == "1"

    install(cluster, "steelworks", workload("web"))
    until(controller_has_made_the_pod)
    run_example("cluster_status")
