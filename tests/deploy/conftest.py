import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack, suppress

import httpx
import pytest

from fedtwin_federation import keys
from tests.support.servers import free_port, program, until


@pytest.fixture(scope="session")
def cluster(installed, tmp_path_factory):
    """The kubeconfig of a real API server with its controllers, on loopback. With no kubelet, pods stay Pending."""
    for name in ("etcd", "kube-apiserver", "kube-controller-manager"):
        installed(name)
    folder, token, port = tmp_path_factory.mktemp("cluster"), secrets.token_hex(), free_port()
    store, peer, url = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", f"https://127.0.0.1:{port}"
    keys.create_authority(folder)
    keys.create_server_certificate(folder, "127.0.0.1")
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(folder / "ca.crt")}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (kubeconfig := folder / "kubeconfig").write_text(json.dumps(config))
    kubeconfig.chmod(0o600)

    def ready():
        assert server.poll() is None, (folder / "kube-apiserver.log").read_text()
        with suppress(httpx.TransportError):
            return client.get("/readyz").is_success

    def start(name, *arguments):
        log = stack.enter_context((folder / f"{name}.log").open("wb"))
        process = stack.enter_context(subprocess.Popen([program(name), *arguments], cwd=folder, stdout=log, stderr=log))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        start(
            "etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}", f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}",
        )  # fmt: skip
        server = start(
            "kube-apiserver", f"--etcd-servers={store}", "--bind-address=127.0.0.1", f"--secure-port={port}",
            "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--token-auth-file=tokens",
            "--authorization-mode=RBAC", "--tls-cert-file=server.crt", "--tls-private-key-file=server.key",
            "--service-account-key-file=server.crt", "--service-account-signing-key-file=server.key",
            f"--service-account-issuer={url}", "--service-cluster-ip-range=10.96.0.0/16",
        )  # fmt: skip
        trusted, login = ssl.create_default_context(cafile=folder / "ca.crt"), {"authorization": f"Bearer {token}"}
        client = stack.enter_context(httpx.Client(base_url=url, verify=trusted, headers=login, trust_env=False))
        until(ready, 300)
        start("kube-controller-manager", f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false")
        until(lambda: client.get("/api/v1/namespaces/default/serviceaccounts/default").is_success, 300)
        yield kubeconfig
