"""Explain in plain words why a Kubernetes pod is not ready, from its status and its warning events.

A pod is a running instance of one of fedtwin's programs. `fedtwin cluster status` shows these explanations.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Final

from fedtwin.clusters.kubernetes_api import KubernetesObject

_IMAGE_PULL_REASONS: Final = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_STARTING_REASONS: Final = (None, "ContainerCreating", "PodInitializing")
_ENROLMENT_SECRET_SUFFIXES: Final = ("-federation", "-authority", "-plants")
_EXIT_CODES_WHEN_STOPPED: Final = (0, 137, 143)  # a clean exit, SIGKILL and SIGTERM, as after a failed probe


def find_condition(resource: KubernetesObject, kind: str, status: str = "True") -> KubernetesObject | None:
    """Return the entry of an object's `status.conditions` that has this type and status, or None."""
    conditions = resource.get("status", {}).get("conditions", ())
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, status)), None)


def explain_refusal(message: str) -> str:
    """Explain the message with which Kubernetes refused even to create a pod."""
    if "violates PodSecurity" in message:
        return f"Pod Security refuses its pods: {message.partition('violates PodSecurity ')[2]}"
    if "quota" in message:
        return f"the namespace's quota refuses its pods: {message.partition('forbidden: ')[2] or message}"
    return f"its pods cannot be made: {message}"


def explain_pod(pod: KubernetesObject, warnings: Mapping[str, str], unbound: Mapping[str, str]) -> list[str]:
    """Return the reasons why a pod is not ready. There are none if it is ready, has completed or is just starting.

    `warnings` has the message of the pod's newest warning event for each reason. `unbound` says, for each volume claim
    that has no volume, why it has none.
    """
    status, spec = pod.get("status", {}), pod["spec"]
    if status.get("phase") == "Succeeded" or find_condition(pod, "Ready"):
        return []
    if status.get("reason"):
        return [f"was stopped by its node ({status['reason']}): {status.get('message', '')}"]
    claims = [each.get("persistentVolumeClaim", {}).get("claimName") for each in spec.get("volumes", ())]
    causes = [f"waits for the volume {name}, which is not bound: {unbound[name]}" for name in claims if name in unbound]
    if unscheduled := find_condition(pod, "PodScheduled", "False"):
        causes.insert(0, f"no node can take it: {unscheduled.get('message') or unscheduled.get('reason')}")
    states = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    containers = {each["name"]: each for each in (*spec.get("initContainers", ()), *spec["containers"])}
    for state in states:
        causes += _explain_container(state, containers[state["name"]], warnings)
    if not causes and not any("running" in each.get("state", {}) for each in states):
        reasons = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
        causes = [_explain_setup_failure(warnings[reason]) for reason in reasons if reason in warnings]
    return causes


def _explain_container(
    status: KubernetesObject, container: KubernetesObject, warnings: Mapping[str, str]
) -> Iterator[str]:
    """Yield the reason why one container of a pod is not ready, if its status shows one."""
    state = status.get("state", {})
    waiting, ended = state.get("waiting", {}), state.get("terminated") or status.get("lastState", {}).get("terminated")
    if status.get("ready") or state.get("terminated", {}).get("exitCode") == 0:
        return
    if waiting.get("reason") in _IMAGE_PULL_REASONS:
        yield f"its image {container['image']} cannot be pulled: {waiting.get('message') or waiting['reason']}"
    elif waiting.get("reason") not in (*_STARTING_REASONS, "CrashLoopBackOff"):
        yield _explain_setup_failure(waiting.get("message") or waiting["reason"])
    elif ended and ended.get("reason") == "OOMKilled":
        limit = container.get("resources", {}).get("limits", {}).get("memory")
        yield f"ran out of memory{f': raise its limit of {limit}' if limit else ' on its node'}"
    elif "Unhealthy" in warnings and ("running" in state or (ended and ended["exitCode"] in _EXIT_CODES_WHEN_STOPPED)):
        yield f"fails its probe: {warnings['Unhealthy']}"
    elif ended and "running" not in state:
        last_line = (ended.get("message", "").strip().splitlines() or ["`kubectl logs --previous` has its log"])[-1]
        how = f"keeps crashing ({status['restartCount']} restarts)" if status["restartCount"] else "failed"
        yield f"{how}, with exit code {ended['exitCode']}: {last_line}"


def _explain_setup_failure(message: str) -> str:
    """Explain why a container could not be set up, which is most often a missing Secret or ConfigMap."""
    if found := re.search(r'(?i)(secret|configmap)s? "(.+?)" not found', message):
        hint = ": `fedtwin cluster enrol` makes it" if found[2].endswith(_ENROLMENT_SECRET_SUFFIXES) else ""
        return f"the {'Secret' if found[1].lower() == 'secret' else 'ConfigMap'} {found[2]} is missing{hint}"
    return f"cannot be set up: {message}"
