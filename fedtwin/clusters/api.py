"""The Kubernetes API of one context of a kubeconfig, with objects as their JSON."""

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

Object = dict[str, Any]

LABEL: Final = "app.kubernetes.io/"
_TIMEOUT_S: Final = 20


class RefusalError(InputError):
    def __init__(self, words: str, status: int | None) -> None:
        super().__init__(words)
        self.status = status


@dataclass(frozen=True)
class Api:
    server: str
    namespace: str  # the context's
    core: Any
    apps: Any
    batch: Any

    def call(self, method: Callable[..., Any], *arguments: object, **options: object) -> Object:
        try:
            answer: Object = self.core.api_client.sanitize_for_serialization(
                method(*arguments, _request_timeout=_TIMEOUT_S, **options)
            )
            return answer
        except HTTPError as error:
            raise InputError(f"{self.server} cannot be reached: {getattr(error, 'reason', error)}") from None
        except client.ApiException as error:
            words = error.reason
            with suppress(ValueError, KeyError, TypeError):
                words = json.loads(error.body or "")["message"]
            raise RefusalError(f"{self.server} refuses: {words}", error.status) from None


@contextmanager
def connect(kubeconfig: str | Path | None, context: str | None) -> Iterator[Api]:
    """Only to the server that the kubeconfig names: there is no falling back on localhost or the pod's own cluster."""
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
    except (YAMLError, ValueError, TypeError, AttributeError):  # Their words may quote a token.
        raise InputError(f"{path} is not a kubeconfig") from None
    if not settings.host:
        raise InputError(f"the kubeconfig {path} names no server")
    with client.ApiClient(settings) as session:
        groups = client.CoreV1Api(session), client.AppsV1Api(session), client.BatchV1Api(session)
        yield Api(settings.host, loader.current_context["context"].get("namespace") or "default", *groups)
