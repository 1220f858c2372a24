"""Connect to a Kubernetes cluster, and call its API with errors that a user can understand.

A *kubeconfig* is the file that names clusters and the credentials for them, and a *context* is one choice among those.
Kubernetes objects are handled as plain dictionaries, with the keys of their JSON form.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from kubernetes import client, config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger
from urllib3.exceptions import HTTPError
from yaml import YAMLError

from fedtwin_twins.errors import InputError

KubernetesObject = dict[str, Any]

LABEL_PREFIX: Final = "app.kubernetes.io/"
_TIMEOUT_S: Final = 20


class KubernetesRefusalError(InputError):
    """The API server answered with an error, whose HTTP code is `status`."""

    def __init__(self, words: str, status: int | None) -> None:
        super().__init__(words)
        self.status = status


@dataclass(frozen=True)
class KubernetesApi:
    """A connection to one cluster. `core`, `apps` and `batch` are the official client's groups of methods."""

    server: str
    namespace: str  # the default namespace of the kubeconfig's context
    core: Any
    apps: Any
    batch: Any

    def call(self, method: Callable[..., Any], *arguments: object, **options: object) -> KubernetesObject:
        """Call a method of `core`, `apps` or `batch`, and return its answer as a dictionary.

        Raise `KubernetesRefusalError` if the server refuses, and `InputError` if it cannot be reached.
        """
        try:
            answer: KubernetesObject = self.core.api_client.sanitize_for_serialization(
                method(*arguments, _request_timeout=_TIMEOUT_S, **options)
            )
            return answer
        except HTTPError as error:
            raise InputError(f"{self.server} cannot be reached: {getattr(error, 'reason', error)}") from None
        except client.ApiException as error:
            message = error.reason
            with suppress(ValueError, KeyError, TypeError):
                message = json.loads(error.body or "")["message"]
            raise KubernetesRefusalError(f"{self.server} refuses: {message}", error.status) from None


@contextmanager
def connect(kubeconfig: str | Path | None, context: str | None) -> Iterator[KubernetesApi]:
    """Yield a connection to the cluster of a kubeconfig's context, by default its current one.

    It leads only to the server that the kubeconfig names. It never falls back on localhost, or on the cluster in which
    this program may be running.
    """
    path = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    settings = client.Configuration()
    settings.host, settings.retries = "", 0
    try:
        # `load_kube_config` does not tell the namespace, and `list_kube_config_contexts` needs a current context.
        if not (merged := KubeConfigMerger(path).config):
            raise InputError(f"there is no kubeconfig in {path}: name one with --kubeconfig")
        loader = KubeConfigLoader(merged, context, config_base_path=None)
        loader.load_and_set(settings)
    except config.ConfigException as error:
        raise InputError(f"the kubeconfig {path} cannot be used: {error}") from None
    except OSError as error:
        raise InputError(f"the kubeconfig {path} cannot be read: {error.strerror}") from None
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError, AttributeError):  # Their messages may quote a token.
        raise InputError(f"{path} is not a kubeconfig") from None
    if not settings.host:
        raise InputError(f"the kubeconfig {path} names no server")
    with client.ApiClient(settings) as session:
        groups = client.CoreV1Api(session), client.AppsV1Api(session), client.BatchV1Api(session)
        yield KubernetesApi(settings.host, loader.current_context["context"].get("namespace") or "default", *groups)
