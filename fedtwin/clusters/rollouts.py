"""`fedtwin cluster status`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from fedtwin.clusters import causes
from fedtwin.clusters.api import LABEL, Api, Object, RefusalError, connect
from fedtwin.clusters.causes import condition
from fedtwin_twins.errors import InputError

_OURS: Final = f"{LABEL}part-of=fedtwin"
_FORBIDDEN: Final = 403


@dataclass(frozen=True)
class Workload:
    name: str
    component: str
    ready: bool
    rollout: str
    images: list[str]
    problems: list[str]


@dataclass(frozen=True)
class Release:
    namespace: str
    name: str
    chart: str  # plant or coordinator
    ready: bool
    workloads: list[Workload]


@dataclass(frozen=True)
class ClusterStatus:
    server: str
    ready: bool
    releases: list[Release]
    notes: list[str]  # on what the caller may not see


@dataclass(frozen=True)
class _Surroundings:
    pods: list[Object]
    warnings: dict[str, dict[str, str]]  # by the uid of what they concern, then by reason
    unbound: dict[str, str]  # by claim


def cluster_status(
    namespace: str | None = None, *, kubeconfig: str | Path | None = None, context: str | None = None
) -> ClusterStatus:
    """The plants and coordinators of this namespace, or of all. Who may not see all gets the context's own."""
    notes: list[str] = []
    with connect(kubeconfig, context) as api:
        if namespace:
            namespaces = [namespace]
        else:
            try:
                found = api.call(api.apps.list_deployment_for_all_namespaces, label_selector=_OURS)["items"]
                namespaces = sorted({each["metadata"]["namespace"] for each in found})
            except RefusalError as error:
                if error.status != _FORBIDDEN:
                    raise
                namespaces = [namespace := api.namespace]
                notes.append(f"Only the namespace {namespace} is shown, since you may not list all.")
        releases = [release for each in namespaces for release in _releases(api, each, notes)]
    if not releases:
        raise InputError(
            f"{api.server} has no plant or coordinator{f' in the namespace {namespace}' * bool(namespace)}"
        )
    return ClusterStatus(api.server, all(each.ready for each in releases), releases, notes)


def _releases(api: Api, namespace: str, notes: list[str]) -> Iterator[Release]:
    def listed(method: Callable[..., object], needed: bool = True, **selector: str) -> list[Object]:
        try:
            found = api.call(method, namespace, **selector)["items"]
        except RefusalError as error:
            if needed or error.status != _FORBIDDEN:
                raise
            notes.append(f"Some causes may be missing, since {error}.")
            return []
        return sorted(found, key=lambda it: it.get("lastTimestamp") or it["metadata"]["creationTimestamp"])

    lasting = [
        each
        for method in (api.apps.list_namespaced_deployment, api.apps.list_namespaced_stateful_set)
        for each in listed(method, label_selector=_OURS)
    ]
    # A failure counts until a later job of its schedule has completed.
    jobs: dict[str, list[Object]] = defaultdict(list)
    for job in listed(api.batch.list_namespaced_job, label_selector=_OURS):
        series = job["metadata"].get("ownerReferences", [job["metadata"]])[0]["name"]
        jobs[series] = [job] if condition(job, "Complete") else [*jobs[series], job]
    warnings: dict[str, dict[str, str]] = defaultdict(dict)
    for event in listed(api.core.list_namespaced_event, False, field_selector="type=Warning"):
        warnings[event["involvedObject"].get("uid")][event.get("reason", "")] = event.get("message", "")
    unbound = {
        claim["metadata"]["name"]: next(iter(warnings[claim["metadata"]["uid"]].values()), _storage(claim))
        for claim in listed(api.core.list_namespaced_persistent_volume_claim, False)
        if claim.get("status", {}).get("phase") != "Bound"
    }
    around = _Surroundings(listed(api.core.list_namespaced_pod, False, label_selector=_OURS), warnings, unbound)

    grouped: dict[tuple[str, str], list[Workload]] = defaultdict(list)
    for things, judge in ((lasting, _of_lasting), ([job for each in jobs.values() for job in each], _of_job)):
        for thing in things:
            meta, containers = thing["metadata"], thing["spec"]["template"]["spec"]["containers"]
            release, chart, component = (
                meta["labels"].get(LABEL + key, "") for key in ("instance", "name", "component")
            )
            ready, rollout, problems = judge(thing, around)
            plain = ["".join(each if each.isprintable() else " " for each in text) for text in problems]
            images = [each["image"] for each in containers]
            grouped[release, chart].append(Workload(meta["name"], component, ready, rollout, images, plain))
    for (name, chart), workloads in sorted(grouped.items()):
        workloads.sort(key=lambda each: each.name)
        yield Release(namespace, name, chart, all(each.ready for each in workloads), workloads)


def _storage(claim: Object) -> str:
    if name := claim["spec"].get("storageClassName"):
        return f"the storage class {name} has not provided it yet"
    return "it names no storage class, and the cluster has no default"


def _of_lasting(thing: Object, around: _Surroundings) -> tuple[bool, str, list[str]]:
    """A Deployment or a StatefulSet."""
    status, wanted = thing.get("status", {}), thing["spec"]["replicas"]
    ready, updated, present = (status.get(key, 0) for key in ("readyReplicas", "updatedReplicas", "replicas"))
    if not wanted:
        return False, "stopped", []
    current = status.get("observedGeneration", 0) >= thing["metadata"]["generation"]
    rollout = f"{ready} of {wanted} ready" + f", {updated} updated" * (present > updated or not current)
    if current and ready == updated == present == wanted:
        return True, rollout, []
    problems = _of_pods(thing, around)
    if refusal := condition(thing, "ReplicaFailure"):
        problems.insert(0, causes.of_refusal(refusal["message"]))
    elif present < wanted:
        problems = _refusals(thing, around) + problems
    stalled = condition(thing, "Progressing", "False")
    return False, rollout, problems or ["the rollout has stalled" if stalled else "its pods are starting"]


def _of_job(job: Object, around: _Surroundings) -> tuple[bool, str, list[str]]:
    if condition(job, "Complete"):
        return True, "completed", []
    if failure := condition(job, "Failed"):
        return False, "failed", [f"the job failed: {failure.get('message', '')}", *_of_pods(job, around)[-1:]]
    problems = _of_pods(job, around) or ([] if job.get("status", {}).get("active") else _refusals(job, around))
    return not problems, "running", problems


def _refusals(thing: Object, around: _Surroundings) -> list[str]:
    message = around.warnings[thing["metadata"]["uid"]].get("FailedCreate")
    return [causes.of_refusal(message)] if message else []


def _of_pods(thing: Object, around: _Surroundings) -> list[str]:
    selector = thing["spec"]["selector"].get("matchLabels", {}).items()
    return [
        f"{meta['name']}: {cause}"
        for pod in around.pods
        if selector <= (meta := pod["metadata"])["labels"].items() and "deletionTimestamp" not in meta
        for cause in causes.of_pod(pod, around.warnings[meta["uid"]], around.unbound)
    ]
