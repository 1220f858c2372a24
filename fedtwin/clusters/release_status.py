"""`fedtwin cluster status`: report whether the plants and coordinators in a Kubernetes cluster are ready.

A *release* is one installation of a Helm chart. It consists of *workloads*: services that run all the time (Deployments
and StatefulSets), and Jobs, such as a backup. A workload's *rollout* is how far its pods are up to date and ready.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from fedtwin.clusters import pod_problems
from fedtwin.clusters.kubernetes_api import (
    LABEL_PREFIX,
    KubernetesApi,
    KubernetesObject,
    KubernetesRefusalError,
    connect,
)
from fedtwin.clusters.pod_problems import find_condition
from fedtwin_twins.errors import InputError

_FEDTWIN_SELECTOR: Final = f"{LABEL_PREFIX}part-of=fedtwin"
_FORBIDDEN: Final = 403


@dataclass(frozen=True)
class Workload:
    """The state of one Deployment, StatefulSet or Job, with the reasons why it is not ready."""

    name: str
    component: str
    ready: bool
    rollout: str
    images: list[str]
    problems: list[str]


@dataclass(frozen=True)
class HelmRelease:
    """One installed plant or coordinator. It is ready if all its workloads are."""

    namespace: str
    name: str
    chart: str  # plant or coordinator
    ready: bool
    workloads: list[Workload]


@dataclass(frozen=True)
class ClusterStatus:
    """The result of `cluster_status`. It is ready if all its releases are."""

    server: str
    ready: bool
    releases: list[HelmRelease]
    notes: list[str]  # on what is missing because the caller may not see it


@dataclass(frozen=True)
class _NamespaceState:
    """What else a namespace holds that can explain why a workload is not ready."""

    pods: list[KubernetesObject]
    warnings: dict[str, dict[str, str]]  # by the uid of what they concern, then by reason
    unbound: dict[str, str]  # by volume claim, why it has no volume


def cluster_status(
    namespace: str | None = None, *, kubeconfig: str | Path | None = None, context: str | None = None
) -> ClusterStatus:
    """Report whether the plants and coordinators in a Kubernetes cluster are ready, and if not, why.

    Parameters
    ----------
    namespace : str, optional
        The namespace to look at. The default is all of them or, for someone who may not list all, the namespace of the
        kubeconfig's context.
    kubeconfig : str or Path, optional
        The kubeconfig file. The default is `$KUBECONFIG`, or else `~/.kube/config`.
    context : str, optional
        The context of the kubeconfig. The default is its current one.

    Returns
    -------
    ClusterStatus
        It says whether all is `ready`, and lists the Helm `releases`. Each release has `workloads`, with their
        `rollout`, `images` and `problems` in plain words.

    Raises
    ------
    InputError
        If there is no plant or coordinator, or the cluster refuses or cannot be reached.

    Examples
    --------
    Just after the plant `north` was installed in the namespace `steelworks`:

    >>> status = fedtwin.cluster_status("steelworks")
    >>> status.ready
    False
    >>> release = status.releases[0]
    >>> release.name, release.chart
    ('north', 'plant')
    >>> workload = release.workloads[0]
    >>> workload.name, workload.rollout, workload.problems
    ('north-web', '0 of 1 ready', ['its pods are starting'])
    """
    notes: list[str] = []
    with connect(kubeconfig, context) as api:
        if namespace:
            namespaces = [namespace]
        else:
            try:
                found = api.call(api.apps.list_deployment_for_all_namespaces, label_selector=_FEDTWIN_SELECTOR)["items"]
                namespaces = sorted({each["metadata"]["namespace"] for each in found})
            except KubernetesRefusalError as error:
                if error.status != _FORBIDDEN:
                    raise
                namespaces = [namespace := api.namespace]
                notes.append(f"Only the namespace {namespace} is shown, since you may not list all.")
        releases = [release for each in namespaces for release in _releases_in(api, each, notes)]
    if not releases:
        where = f" in the namespace {namespace}" if namespace else ""
        raise InputError(f"{api.server} has no plant or coordinator{where}")
    return ClusterStatus(api.server, all(each.ready for each in releases), releases, notes)


def _releases_in(api: KubernetesApi, namespace: str, notes: list[str]) -> Iterator[HelmRelease]:
    """Yield the releases of one namespace, and add to `notes` what the caller may not see."""

    def listed(method: Callable[..., object], needed: bool = True, **selector: str) -> list[KubernetesObject]:
        """List objects, the oldest first. If they are not `needed`, a lack of rights only gives a note."""
        try:
            found = api.call(method, namespace, **selector)["items"]
        except KubernetesRefusalError as error:
            if needed or error.status != _FORBIDDEN:
                raise
            notes.append(f"Some causes may be missing, since {error}.")
            return []
        return sorted(found, key=lambda item: item.get("lastTimestamp") or item["metadata"]["creationTimestamp"])

    services = [
        each
        for method in (api.apps.list_namespaced_deployment, api.apps.list_namespaced_stateful_set)
        for each in listed(method, label_selector=_FEDTWIN_SELECTOR)
    ]
    # Jobs are grouped by the schedule that starts them. A failed one counts until a later one has completed.
    jobs: dict[str, list[KubernetesObject]] = defaultdict(list)
    for job in listed(api.batch.list_namespaced_job, label_selector=_FEDTWIN_SELECTOR):
        schedule = job["metadata"].get("ownerReferences", [job["metadata"]])[0]["name"]
        jobs[schedule] = [job] if find_condition(job, "Complete") else [*jobs[schedule], job]
    warnings: dict[str, dict[str, str]] = defaultdict(dict)
    for event in listed(api.core.list_namespaced_event, False, field_selector="type=Warning"):
        warnings[event["involvedObject"].get("uid")][event.get("reason", "")] = event.get("message", "")
    unbound = {
        claim["metadata"]["name"]: next(
            iter(warnings[claim["metadata"]["uid"]].values()), _explain_unbound_claim(claim)
        )
        for claim in listed(api.core.list_namespaced_persistent_volume_claim, False)
        if claim.get("status", {}).get("phase") != "Bound"
    }
    state = _NamespaceState(
        listed(api.core.list_namespaced_pod, False, label_selector=_FEDTWIN_SELECTOR), warnings, unbound
    )

    grouped: dict[tuple[str, str], list[Workload]] = defaultdict(list)
    for resources, status_of in (
        (services, _status_of_service),
        ([job for each in jobs.values() for job in each], _status_of_job),
    ):
        for resource in resources:
            meta, containers = resource["metadata"], resource["spec"]["template"]["spec"]["containers"]
            release, chart, component = (
                meta["labels"].get(LABEL_PREFIX + key, "") for key in ("instance", "name", "component")
            )
            ready, rollout, problems = status_of(resource, state)
            printable = ["".join(each if each.isprintable() else " " for each in text) for text in problems]
            images = [each["image"] for each in containers]
            grouped[release, chart].append(Workload(meta["name"], component, ready, rollout, images, printable))
    for (name, chart), workloads in sorted(grouped.items()):
        workloads.sort(key=lambda each: each.name)
        yield HelmRelease(namespace, name, chart, all(each.ready for each in workloads), workloads)


def _explain_unbound_claim(claim: KubernetesObject) -> str:
    """Explain why a volume claim has no volume, for when no warning event says so."""
    if name := claim["spec"].get("storageClassName"):
        return f"the storage class {name} has not provided it yet"
    return "it names no storage class, and the cluster has no default"


def _status_of_service(resource: KubernetesObject, state: _NamespaceState) -> tuple[bool, str, list[str]]:
    """Return whether a Deployment or StatefulSet is ready, its rollout in words, and its problems."""
    status, wanted = resource.get("status", {}), resource["spec"]["replicas"]
    ready, updated, present = (status.get(key, 0) for key in ("readyReplicas", "updatedReplicas", "replicas"))
    if not wanted:
        return False, "stopped", []
    current = status.get("observedGeneration", 0) >= resource["metadata"]["generation"]
    rollout = f"{ready} of {wanted} ready"
    if present > updated or not current:
        rollout += f", {updated} updated"
    if current and ready == updated == present == wanted:
        return True, rollout, []
    problems = _problems_of_pods(resource, state)
    if refusal := find_condition(resource, "ReplicaFailure"):
        problems.insert(0, pod_problems.explain_refusal(refusal["message"]))
    elif present < wanted:
        problems = _creation_refusals(resource, state) + problems
    stalled = find_condition(resource, "Progressing", "False")
    return False, rollout, problems or ["the rollout has stalled" if stalled else "its pods are starting"]


def _status_of_job(job: KubernetesObject, state: _NamespaceState) -> tuple[bool, str, list[str]]:
    """Return whether a Job is free of problems, its state in words, and its problems."""
    if find_condition(job, "Complete"):
        return True, "completed", []
    if failure := find_condition(job, "Failed"):
        return False, "failed", [f"the job failed: {failure.get('message', '')}", *_problems_of_pods(job, state)[-1:]]
    problems = _problems_of_pods(job, state) or (
        [] if job.get("status", {}).get("active") else _creation_refusals(job, state)
    )
    return not problems, "running", problems


def _creation_refusals(resource: KubernetesObject, state: _NamespaceState) -> list[str]:
    """Return the reason why Kubernetes refused to create a workload's pods, if an event gives one."""
    message = state.warnings[resource["metadata"]["uid"]].get("FailedCreate")
    return [pod_problems.explain_refusal(message)] if message else []


def _problems_of_pods(resource: KubernetesObject, state: _NamespaceState) -> list[str]:
    """Return the problems of a workload's pods, each after the pod's name. Pods that are being deleted are skipped."""
    selector = resource["spec"]["selector"].get("matchLabels", {}).items()
    return [
        f"{meta['name']}: {cause}"
        for pod in state.pods
        if selector <= (meta := pod["metadata"])["labels"].items() and "deletionTimestamp" not in meta
        for cause in pod_problems.explain_pod(pod, state.warnings[meta["uid"]], state.unbound)
    ]
