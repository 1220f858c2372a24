"""`fedtwin cluster` on a real API server. It has no kubelet or scheduler, so the tests write what those would."""

import json
import subprocess
from base64 import b64decode
from functools import partial

import pytest
from typer.testing import CliRunner

import fedtwin
from fedtwin.clusters.kubernetes_api import LABEL_PREFIX, connect
from fedtwin_federation import keys
from fedtwin_twins.errors import InputError
from fedtwin_ui.cli import app
from tests.support.servers import free_port, program, until

CRASHED = {"exitCode": 1, "message": "starting\nfedtwin: plant.toml \x1b[2Jis not valid\n"}
LOOPING = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "restartCount": 4}
# By component: its container's status, an event, and the words.
CASES = {
    "pull": ({"state": {"waiting": {"reason": "ImagePullBackOff"}}}, None, "image fedtwin:1 cannot be pulled"),
    "crash": (LOOPING | {"lastState": {"terminated": CRASHED}}, None, "4 restarts), with exit code 1: fedtwin: plant"),
    "memory": (LOOPING | {"lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}, None, "limit of 1Gi"),
    "probe": ({"state": {"running": {}}}, ("Unhealthy", "Readiness probe failed: 503"), "fails its probe: Readiness"),
    "secret": (
        {"state": {"waiting": {"reason": "ContainerCreating"}}},
        ("FailedMount", 'MountVolume.SetUp failed for volume "plant" : secret "north-federation" not found'),
        "the Secret north-federation is missing: `fedtwin cluster enrol`",
    ),
}


@pytest.fixture
def api(cluster, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(cluster))
    monkeypatch.chdir(tmp_path)
    with connect(cluster, None) as connected:
        yield connected


def kubectl(cluster, *words, given=None):
    command = [program("kubectl"), f"--kubeconfig={cluster}", f"--cache-dir={cluster.parent}/cache", *words]
    return subprocess.run(command, input=json.dumps(given), text=True, check=True, stdout=subprocess.PIPE).stdout


def namespace(api, name, **labels):
    api.call(api.core.create_namespace, {"metadata": {"name": name, "labels": labels}})
    return name


def workload(component, kind="Deployment", **pod):
    labels = {"part-of": "fedtwin", "name": "plant", "instance": "north", "component": component}
    labels = {LABEL_PREFIX + key: value for key, value in labels.items()}
    container = {"name": "main", "image": "fedtwin:1", "resources": {"limits": {"memory": "1Gi"}}}
    spec = {"template": {"metadata": {"labels": labels}, "spec": {"containers": [container], **pod}}}
    spec |= {"backoffLimit": 0} if kind == "Job" else {"selector": {"matchLabels": labels}}
    meta = {"name": f"north-{component}", "labels": labels}
    return {"apiVersion": "batch/v1" if kind == "Job" else "apps/v1", "kind": kind, "metadata": meta, "spec": spec}


def install(cluster, place, *things):
    kubectl(cluster, "create", "-n", place, "-f-", given={"apiVersion": "v1", "kind": "List", "items": things})


def act(api, place, component, status, container=None, event=None):
    listed = partial(
        api.call, api.core.list_namespaced_pod, place, label_selector=f"{LABEL_PREFIX}component={component}"
    )
    meta = until(lambda: listed()["items"])[0]["metadata"]
    if container:
        status["containerStatuses"] = [
            {"name": "main", "image": "fedtwin:1", "imageID": "", "ready": False, "restartCount": 0} | container
        ]
    api.call(api.core.patch_namespaced_pod_status, meta["name"], place, {"status": status})
    if event:
        about = {"kind": "Pod", "namespace": place, "name": meta["name"], "uid": meta["uid"]}
        body = {"metadata": {"name": component}, "involvedObject": about, "type": "Warning"}
        api.call(api.core.create_namespaced_event, place, body | {"reason": event[0], "message": event[1]})


def says(place, expected):
    found = {each.component: " ".join(each.problems) for each in fedtwin.cluster_status(place).releases[0].workloads}
    print(found)
    return all(words in found[component] and "\x1b" not in found[component] for component, words in expected.items())


def run(*words):
    return CliRunner().invoke(app, ["cluster", *map(str, words)], catch_exceptions=False)


def test_each_cause_is_named(api, cluster):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    install(
        cluster,
        place := namespace(api, "status-causes"),
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "disk"}, "spec": claim},
        *map(workload, [*CASES, "large"]),
        workload("postgres", "StatefulSet", volumes=[{"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}]),
        workload("backup", "Job", restartPolicy="Never"),
    )
    for component, (container, event, _) in CASES.items():
        act(api, place, component, {}, container, event)
    unplaced = {"type": "PodScheduled", "status": "False", "message": "0/1 nodes are available: 1 Insufficient memory."}
    act(api, place, "large", {"conditions": [unplaced]})
    act(api, place, "backup", {"phase": "Failed"}, {"state": {"terminated": CRASHED}})
    expected = {component: words for component, (*_, words) in CASES.items()}
    expected |= {
        "large": "no node can take it: 0/1",
        "postgres": "volume disk, which is not bound: it names no storage",
    }
    until(lambda: says(place, expected | {"backup": "the job failed"}))
    assert says(place, {"backup": "failed, with exit code 1: fedtwin: plant.toml"})
    print((result := run("status")).stdout)
    assert result.exit_code == 1 and "plant status-causes/north: NOT READY" in result.stdout


def test_pods_that_are_refused(api, cluster):
    strict = namespace(api, "status-strict", **{"pod-security.kubernetes.io/enforce": "restricted"})
    install(cluster, strict, workload("web"), workload("postgres", "StatefulSet"))
    kubectl(cluster, "create", "quota", "none", "--hard=pods=0", "-n", full := namespace(api, "status-full"))
    until(lambda: api.call(api.core.read_namespaced_resource_quota, "none", full)["status"].get("used"))
    install(cluster, full, workload("web"))
    until(lambda: says(strict, dict.fromkeys(["web", "postgres"], "Pod Security refuses its pods")))
    until(lambda: says(full, {"web": "quota refuses its pods: exceeded quota"}))


def test_a_rollout_as_someone_with_one_namespace_sees_it(api, cluster, tmp_path):
    install(cluster, place := namespace(api, "status-own"), workload("web"))
    act(api, place, "web", {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
    kubectl(
        cluster, "create", "rolebinding", "view", "--clusterrole=view", f"--serviceaccount={place}:default", "-n", place
    )
    config = json.loads(cluster.read_text())
    token = kubectl(cluster, "create", "token", "default", "-n", place).strip()
    config["users"][0]["user"]["token"], config["contexts"][0]["context"]["namespace"] = token, place
    (own := tmp_path / "own").write_text(json.dumps(config))
    until(lambda: fedtwin.cluster_status(place).ready)
    result = run("status", "--kubeconfig", own, "--json")
    assert result.exit_code == 0 and [each["namespace"] for each in json.loads(result.stdout)["releases"]] == [place]
    with pytest.raises(InputError, match="forbidden"):
        fedtwin.cluster_enrol("north", coordinator=f"{place}/hub", kubeconfig=own)

    kubectl(cluster, "set", "image", "deployment/north-web", "main=fedtwin:2", "-n", place)
    until(lambda: fedtwin.cluster_status(place).releases[0].workloads[0].rollout == "1 of 1 ready, 1 updated")
    assert not fedtwin.cluster_status(place).ready
    with pytest.raises(InputError, match="no plant or coordinator in the namespace kube-system"):
        fedtwin.cluster_status("kube-system")


def secret(api, place, name):
    data = api.call(api.core.read_namespaced_secret, name, place)["data"]
    return {key: b64decode(text) for key, text in data.items()}


def test_a_plant_beside_its_coordinator_is_enrolled_rekeyed_and_revoked(api, tmp_path):
    hub, place = namespace(api, "enrol-hub"), namespace(api, "enrol-north")
    enrol = partial(fedtwin.cluster_enrol, "north", namespace=place, coordinator=f"{hub}/hub")
    with pytest.raises(InputError, match="not found"):
        enrol(namespace="enrol-nowhere")
    assert not api.call(api.core.list_namespaced_secret, hub)["items"]
    said = run("enrol", "North", "-n", place, "--coordinator", f"{hub}/hub").output
    first, authority = secret(api, place, "north-federation"), secret(api, hub, "hub-authority")
    assert "PRIVATE" not in said and [path.name for path in tmp_path.iterdir()] == ["north.pub"]
    assert ({*first}, {*authority}) == ({"federation.key", "ca.crt"}, {"ca.crt", "ca.key"})
    (key := tmp_path / "federation.key").write_bytes(first["federation.key"])
    public = keys.public_key_pem(keys.load_or_create_private_key(key).public_key())
    assert (secret(api, hub, "hub-plants"), first["ca.crt"]) == ({"north.pub": public}, authority["ca.crt"])
    assert (tmp_path / "north.pub").read_bytes() == public and "--set-file partners.north=north.pub" in said
    assert enrol().fingerprint == keys.fingerprint(public) and secret(api, place, "north-federation") == first
    for options, cause in (({"release": "other"}, "another key"), ({"coordinator": f"{hub}/b"}, "another coordinator")):
        with pytest.raises(InputError, match=cause):
            enrol(**options)

    assert enrol(new_key=True).fingerprint == keys.fingerprint(secret(api, hub, "hub-plants")["north.pub"])
    for options, cause in (({}, "add --new-key"), ({"new_key": True}, "was revoked")):
        with pytest.raises(InputError, match=cause):
            enrol(key_file=key, **options)
    enrol(namespace=None, revoke=True)
    assert [name.rpartition(".")[2] for name in secret(api, hub, "hub-plants")] == ["revoked"] * 2
    assert secret(api, hub, "hub-authority") == authority


def test_a_plant_in_its_own_cluster_exchanges_two_files(api, tmp_path):
    hub, place = namespace(api, "enrol-far"), namespace(api, "enrol-south")
    run("enrol", "--coordinator", f"{hub}/hub")
    own = json.loads(run("enrol", "south", "-n", place, "--release", "twins", "--ca-file", "ca.crt", "--json").stdout)
    run("enrol", "south", "--coordinator", f"{hub}/hub", "--public-key", own["file"])
    assert keys.fingerprint(secret(api, hub, "hub-plants")["south.pub"]) == own["fingerprint"]
    assert secret(api, place, "twins-federation")["ca.crt"] == secret(api, hub, "hub-authority")["ca.crt"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ca.crt", "south.pub"]
    for options, cause in (
        ({"ca_file": "south.pub"}, "not a certificate"),
        ({"ca_file": "ca.crt", "output": "ca.crt"}, "holds something else"),
        (
            {"coordinator": f"{hub}/hub", "public_key": "south.pub", "namespace": None},
            "south is enrolled with this key",
        ),
        ({}, "give --coordinator"),
    ):
        with pytest.raises(InputError, match=cause):
            fedtwin.cluster_enrol("west", **{"namespace": place} | options)


def test_a_kubeconfig_that_leads_nowhere_is_named(cluster, tmp_path):
    def leading_to(target):
        config = json.loads(cluster.read_text())
        config["clusters"][0]["cluster"] = target
        return json.dumps(config)

    for text, cause in (
        ("", "cannot be used"),
        ("token: [sesame", "is not a kubeconfig"),
        (leading_to({}), "names no server"),
        (leading_to({"server": f"https://127.0.0.1:{free_port()}"}), "cannot be reached"),
    ):
        (path := tmp_path / "config").write_text(text)
        with pytest.raises(InputError, match=cause):
            fedtwin.cluster_status(kubeconfig=path)
    with pytest.raises(InputError, match="there is no kubeconfig"):
        fedtwin.cluster_status(kubeconfig=tmp_path / "none")


def test_a_kubeconfig_needs_no_current_context(cluster, tmp_path):
    config = json.loads(cluster.read_text())
    name = config.pop("current-context")
    (path := tmp_path / "config").write_text(json.dumps(config))
    with pytest.raises(InputError, match="no plant or coordinator in the namespace kube-system"):
        fedtwin.cluster_status("kube-system", kubeconfig=path, context=name)
