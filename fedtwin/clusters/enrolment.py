"""`fedtwin cluster enrol`: the Secrets with a plant's key, the coordinator's authority and its list of plants."""

import re
import ssl
from base64 import b64decode, b64encode
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from fedtwin.clusters.api import LABEL, Api, Object, RefusalError, connect
from fedtwin_federation import keys
from fedtwin_twins.errors import InputError

_NAME: Final = "[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?"  # of a Helm release or a namespace
_PLANT: Final = "[a-z0-9][a-z0-9_-]{0,62}"
_KEY, _CA, _CA_KEY = "federation.key", "ca.crt", "ca.key"
_NOT_FOUND: Final = 404


@dataclass
class Enrolment:
    plant: str | None
    fingerprint: str | None = None  # of its key
    file: str | None = None  # to send to the other side
    done: list[str] = field(default_factory=list)


class _Secret:
    """It is written only if it has changed here, and not if someone else has changed it meanwhile."""

    def __init__(self, api: Api, namespace: str, release: str, suffix: str) -> None:
        self._api, self._namespace, self._name = api, namespace, f"{release}-{suffix}"
        self.title = f"the Secret {namespace}/{self._name}"
        labels = {
            "part-of": "fedtwin",
            "name": "plant" if suffix == "federation" else "coordinator",
            "instance": release,
        }
        self._body: Object = {"metadata": {"name": self._name, "labels": {LABEL + k: v for k, v in labels.items()}}}
        try:
            self._body = api.call(api.core.read_namespaced_secret, self._name, namespace)
        except RefusalError as error:
            if error.status != _NOT_FOUND:
                raise
        self.before = {key: b64decode(text) for key, text in self._body.get("data", {}).items()}
        self.data: dict[str, bytes] = dict(self.before)

    def save(self, **options: str) -> None:
        body = self._body | {"data": {key: b64encode(data).decode() for key, data in self.data.items()}}
        if self.data == self.before:
            return
        if "uid" in body["metadata"]:
            self._api.call(self._api.core.replace_namespaced_secret, self._name, self._namespace, body, **options)
        else:
            self._api.call(self._api.core.create_namespaced_secret, self._namespace, body, **options)


def cluster_enrol(
    plant: str | None = None,
    *,
    namespace: str | None = None,
    release: str | None = None,
    coordinator: str | None = None,
    ca_file: str | Path | None = None,
    public_key: str | Path | None = None,
    key_file: str | Path | None = None,
    new_key: bool = False,
    revoke: bool = False,
    output: str | Path | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> Enrolment:
    """Give a plant its key and the coordinator's certificate, and enrol it if `coordinator` is in this cluster.

    That is "NAMESPACE/RELEASE". With `public_key`, `revoke` or no `plant`, only the coordinator's side is done.
    """
    plant, report = plant and plant.lower(), Enrolment(plant and plant.lower())
    own = plant is not None and not (public_key or revoke)  # The plant is in this cluster.
    if coordinator and ca_file:
        raise InputError("give either --coordinator or --ca-file")
    if not own and (not coordinator or namespace or release or key_file or new_key or (public_key and revoke)):
        raise InputError("name a plant to give it a key; else give only --coordinator, with --public-key or --revoke")
    if (plant is not None or public_key or revoke) and not re.fullmatch(_PLANT, plant or ""):
        raise InputError("name the plant, in letters from a to z, digits, - and _")
    if coordinator and not re.fullmatch(f"{_NAME}/{_NAME}", coordinator):
        raise InputError("--coordinator takes the namespace and the name of its release, such as hub/hub")
    if own and not all(re.fullmatch(_NAME, name or "a") for name in (release, namespace)):
        raise InputError("--release and --namespace take letters from a to z, digits and -")
    with ExitStack() as stack:
        api, scratch = (
            stack.enter_context(connect(kubeconfig, context)),
            Path(stack.enter_context(TemporaryDirectory())),
        )
        secrets, ca, public, old = [], None, None, None
        if coordinator:
            hub_namespace, _, hub = coordinator.partition("/")
            secrets.append(plants := _Secret(api, hub_namespace, hub, "plants"))
            if not revoke:
                secrets.insert(0, authority := _Secret(api, hub_namespace, hub, "authority"))
                ca = _authority(authority, scratch, report)
        if plant and own:
            secret = _Secret(api, namespace or api.namespace, release or plant.replace("_", "-"), "federation")
            secrets.insert(len(secrets) - 1, secret)  # Before the list of plants, so that a second try finds the key.
            _trust(secret, _certificate(Path(ca_file)) if ca_file else ca, bool(ca_file) or new_key, report)
            old, public = _key(secret, key_file, new_key, scratch, report)
        elif public_key:
            public = keys.read_public(Path(public_key))
        if plant and coordinator:
            if revoke or (old and old != public and plants.data.get(f"{plant}.pub") == old):
                _revoke(plants, plant, report)
            if public:
                _admit(plants, plant, public, report)
        report.fingerprint = keys.fingerprint(public) if public else report.fingerprint
        for each in secrets:  # Rights that are lacking on one side must not leave the other half done.
            each.save(dry_run="All")
        if sent := (public if not coordinator else ca if not own else None):
            report.file = _hand_out(Path(output or (_CA if coordinator else f"{plant}.pub")), sent, old)
        for each in secrets:
            each.save()
    return report


def _authority(secret: _Secret, scratch: Path, report: Enrolment) -> bytes:
    if not secret.data:
        keys.make_authority(scratch)
        secret.data = {name: (scratch / name).read_bytes() for name in (_CA, _CA_KEY)}
        report.done.append(f"Made a certificate authority in {secret.title}. Back that up: every plant trusts it.")
    if _CA not in secret.data:
        raise InputError(f"{secret.title} has no {_CA}")
    return secret.data[_CA]


def _certificate(path: Path) -> bytes:
    """Only the certificates, in case the file holds the authority's key too."""
    found = keys.trusting(path).get_ca_certs(binary_form=True)
    if not found:
        raise InputError(f"{path} is not an authority's certificate: ask the coordinator for its {_CA}")
    return "".join(map(ssl.DER_cert_to_PEM_cert, found)).encode()


def _trust(secret: _Secret, ca: bytes | None, may_change: bool, report: Enrolment) -> None:
    before = secret.data.get(_CA)
    if not (ca := ca or before):
        raise InputError("give --coordinator NAMESPACE/RELEASE if it is in this cluster, and else its --ca-file")
    if before and before != ca:
        if not may_change:
            raise InputError(f"{secret.title} trusts another coordinator: to change over, add --new-key")
        report.done.append(f"Replaced the coordinator's certificate in {secret.title}: restart the federation pod.")
    secret.data[_CA] = ca


def _key(
    secret: _Secret, file: str | Path | None, new: bool, scratch: Path, report: Enrolment
) -> tuple[bytes | None, bytes]:
    """The public halves of the key that the plant had, and of the one that it has now."""

    def public_of(path: Path) -> bytes:
        return keys.public_text(keys.private_key(path).public_key())

    if file and not Path(file).is_file():
        raise InputError(f"there is no file {file}")
    had, old = scratch / f"{_KEY} in {secret.title.replace('/', ' ')}", None
    if _KEY in secret.data:
        had.write_bytes(secret.data[_KEY])
        old = public_of(had)
    public = public_of(path := Path(file) if file else had if old and not new else scratch / _KEY)
    if public == old:
        report.done.append(f"Kept the key in {secret.title}.")
    elif old and not new:
        raise InputError(f"{secret.title} has another key, which was kept: to replace it, add --new-key")
    else:
        secret.data[_KEY] = path.read_bytes()
        report.done.append(
            f"Put a key into {secret.title}{', in place of the old: restart the federation pod' * bool(old)}."
        )
    return old, public


def _admit(plants: _Secret, plant: str, public: bytes, report: Enrolment) -> None:
    for name, known in plants.data.items():
        other, _, ending = name.partition(".")
        if ending != "pub" and known == public:
            raise InputError("this key was revoked: the plant gets a new one with --new-key")
        if ending == "pub" and (other == plant) != (known == public):
            raise InputError(
                f"{other} is enrolled with {'this' if known == public else 'another'} key: revoke it first"
            )
    plants.data[f"{plant}.pub"] = public
    report.done.append(f"{plant} is enrolled in {plants.title}.")


def _revoke(plants: _Secret, plant: str, report: Enrolment) -> None:
    if (public := plants.data.pop(f"{plant}.pub", None)) is None:
        raise InputError(f"{plants.title} has no plant {plant}")
    report.fingerprint = keys.fingerprint(public)
    plants.data[f"{plant}.{report.fingerprint.replace(' ', '')}.revoked"] = public
    report.done.append(f"Revoked the key {report.fingerprint} of {plant}, for good.")


def _hand_out(path: Path, data: bytes, replaceable: bytes | None) -> str:
    try:
        if path.exists() and path.read_bytes() not in (data, replaceable):
            raise InputError(f"{path} holds something else, so nothing was changed: name another file with -o")
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"{path} cannot be written, so nothing was changed: {error.strerror}") from None
    return str(path)
