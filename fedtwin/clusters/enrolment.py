"""`fedtwin cluster enrol`: create the Kubernetes Secrets that a plant and its coordinator need in order to federate.

There are three Secrets, each named after its Helm release:

- `RELEASE-federation` holds a plant's private key and the coordinator's certificate.
- `RELEASE-authority` holds the coordinator's certificate authority.
- `RELEASE-plants` holds the coordinator's list of public keys: `PLANT.pub` for an enrolled one, and
  `PLANT.FINGERPRINT.revoked` for a revoked one.
"""

import re
import ssl
from base64 import b64decode, b64encode
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from fedtwin.clusters.kubernetes_api import (
    LABEL_PREFIX,
    KubernetesApi,
    KubernetesObject,
    KubernetesRefusalError,
    connect,
)
from fedtwin_federation import keys
from fedtwin_twins.errors import InputError

_NAME_PATTERN: Final = "[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?"  # of a Helm release or a namespace
_PLANT_PATTERN: Final = "[a-z0-9][a-z0-9_-]{0,62}"
_KEY_FILE, _CA_FILE, _CA_KEY_FILE = "federation.key", "ca.crt", "ca.key"
_NOT_FOUND: Final = 404


@dataclass
class Enrolment:
    """The result of `cluster_enrol`."""

    plant: str | None
    fingerprint: str | None = None  # of the plant's public key
    file: str | None = None  # the file to send: the plant's public key, or the coordinator's certificate
    done: list[str] = field(default_factory=list)  # a sentence for each step
    is_plant_key: bool = False  # whether `file` is the plant's public key, which its partners need


class _Secret:
    """A Kubernetes Secret, which may not exist yet. Change its files in `data`, and then call `save`."""

    def __init__(self, api: KubernetesApi, namespace: str, release: str, suffix: str) -> None:
        self._api, self._namespace, self._name = api, namespace, f"{release}-{suffix}"
        self.title = f"the Secret {namespace}/{self._name}"
        labels = {
            "part-of": "fedtwin",
            "name": "plant" if suffix == "federation" else "coordinator",
            "instance": release,
        }
        self._body: KubernetesObject = {
            "metadata": {"name": self._name, "labels": {LABEL_PREFIX + k: v for k, v in labels.items()}}
        }
        try:
            self._body = api.call(api.core.read_namespaced_secret, self._name, namespace)
        except KubernetesRefusalError as error:
            if error.status != _NOT_FOUND:
                raise
        self.before = {key: b64decode(text) for key, text in self._body.get("data", {}).items()}
        self.data: dict[str, bytes] = dict(self.before)

    def save(self, **options: str) -> None:
        """Create or replace the Secret if `data` has changed. This fails if someone else has changed it meanwhile."""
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
    """Give a plant in Kubernetes its key and its coordinator's certificate, and enrol it at that coordinator.

    These are stored as the Secrets that the Helm charts read. If the plant and the coordinator are in the same cluster,
    one call does everything. Otherwise each side calls this in its own cluster, and sends the other side the file that
    it gets. With `public_key`, with `revoke` or with no `plant`, only the coordinator's side is done. A repeated call
    keeps the keys that exist.

    The plant's public key is written to a file. Send that to each partner, who gives it to Helm as `partners.PLANT`.

    Parameters
    ----------
    plant : str, optional
        The plant's name at the coordinator. Without it, the coordinator's `ca.crt` is written to a file.
    namespace : str, optional
        The plant's namespace. The default is that of the kubeconfig's context.
    release : str, optional
        The plant's Helm release. The default is the plant's name, with "-" for "_".
    coordinator : str, optional
        The coordinator as "NAMESPACE/RELEASE", if it is in this cluster.
    ca_file : str or Path, optional
        The `ca.crt` of a coordinator that is elsewhere.
    public_key : str or Path, optional
        The file with the public key of a plant that is elsewhere.
    key_file : str or Path, optional
        A `federation.key` that the plant already has, to use in place of a new key.
    new_key : bool
        Whether to replace the plant's key. A coordinator in this cluster revokes the old one.
    revoke : bool
        Whether to cut the plant off at the coordinator. Its key can never be enrolled again.
    output : str or Path, optional
        Where to write the file to send. The default is `PLANT.pub` or `ca.crt`.
    kubeconfig : str or Path, optional
        The kubeconfig file. The default is `$KUBECONFIG`, or else `~/.kube/config`.
    context : str, optional
        The context of the kubeconfig. The default is its current one.

    Returns
    -------
    Enrolment
        It has the `fingerprint` of the plant's key, the `file` to send if there is one, and what was `done`.

    Raises
    ------
    InputError
        If the options contradict each other or an existing key, or the cluster refuses or cannot be reached.

    Examples
    --------
    In a cluster that has the namespaces `steelworks` and `federation`:

    >>> enrolment = fedtwin.cluster_enrol("north", namespace="steelworks", coordinator="federation/hub")
    >>> for step in enrolment.done:
    ...     print(step)
    Made a certificate authority in the Secret federation/hub-authority. Back that up: every plant trusts it.
    Put a key into the Secret steelworks/north-federation.
    north is enrolled in the Secret federation/hub-plants.
    """
    plant, report = plant and plant.lower(), Enrolment(plant and plant.lower())
    plant_is_here = plant is not None and not (public_key or revoke)
    if coordinator and ca_file:
        raise InputError("give either --coordinator or --ca-file")
    if not plant_is_here and (
        not coordinator or namespace or release or key_file or new_key or (public_key and revoke)
    ):
        raise InputError("name a plant to give it a key; else give only --coordinator, with --public-key or --revoke")
    if (plant is not None or public_key or revoke) and not re.fullmatch(_PLANT_PATTERN, plant or ""):
        raise InputError("name the plant, in letters from a to z, digits, - and _")
    if coordinator and not re.fullmatch(f"{_NAME_PATTERN}/{_NAME_PATTERN}", coordinator):
        raise InputError("--coordinator takes the namespace and the name of its release, such as hub/hub")
    if plant_is_here and not all(re.fullmatch(_NAME_PATTERN, name or "a") for name in (release, namespace)):
        raise InputError("--release and --namespace take letters from a to z, digits and -")
    with ExitStack() as stack:
        api, scratch = (
            stack.enter_context(connect(kubeconfig, context)),
            Path(stack.enter_context(TemporaryDirectory())),
        )
        secrets, ca, public, old_public = [], None, None, None
        if coordinator:
            hub_namespace, _, hub = coordinator.partition("/")
            secrets.append(plants := _Secret(api, hub_namespace, hub, "plants"))
            if not revoke:
                secrets.insert(0, authority := _Secret(api, hub_namespace, hub, "authority"))
                ca = _ensure_authority(authority, scratch, report)
        if plant and plant_is_here:
            secret = _Secret(api, namespace or api.namespace, release or plant.replace("_", "-"), "federation")
            # The key is saved before the list of plants, so that a second try after a failure finds it.
            secrets.insert(len(secrets) - 1, secret)
            _set_trusted_authority(
                secret, _read_certificates(Path(ca_file)) if ca_file else ca, bool(ca_file) or new_key, report
            )
            old_public, public = _ensure_plant_key(secret, key_file, new_key, scratch, report)
        elif public_key:
            public = keys.read_public_key(Path(public_key))
        if plant and coordinator:
            enrolled_key_replaced = (
                old_public and old_public != public and plants.data.get(f"{plant}.pub") == old_public
            )
            if revoke or enrolled_key_replaced:
                _revoke(plants, plant, report)
            if public:
                _add_to_plant_list(plants, plant, public, report)
        report.fingerprint = keys.fingerprint(public) if public else report.fingerprint
        for each in secrets:  # A dry run first, so that missing rights on one side do not leave the other half done.
            each.save(dry_run="All")
        # A plant's partners need its public key, and so does a coordinator elsewhere. A plant elsewhere needs `ca`.
        to_send, file_name = (public, f"{plant}.pub") if plant_is_here else (ca, _CA_FILE)
        if to_send:
            report.file = _write_file_to_send(Path(output or file_name), to_send, old_public)
            report.is_plant_key = plant_is_here
        for each in secrets:
            each.save()
    return report


def _ensure_authority(secret: _Secret, scratch: Path, report: Enrolment) -> bytes:
    """Return the coordinator's certificate, after creating its authority if the Secret is empty."""
    if not secret.data:
        keys.create_authority(scratch)
        secret.data = {name: (scratch / name).read_bytes() for name in (_CA_FILE, _CA_KEY_FILE)}
        report.done.append(f"Made a certificate authority in {secret.title}. Back that up: every plant trusts it.")
    if _CA_FILE not in secret.data:
        raise InputError(f"{secret.title} has no {_CA_FILE}")
    return secret.data[_CA_FILE]


def _read_certificates(path: Path) -> bytes:
    """Return only the certificates of a file, in case it holds the authority's private key too."""
    found = keys.tls_context_trusting(path).get_ca_certs(binary_form=True)
    if not found:
        raise InputError(f"{path} is not an authority's certificate: ask the coordinator for its {_CA_FILE}")
    return "".join(map(ssl.DER_cert_to_PEM_cert, found)).encode()


def _set_trusted_authority(secret: _Secret, ca: bytes | None, may_change: bool, report: Enrolment) -> None:
    """Put the coordinator's certificate into a plant's Secret. It replaces another only if `may_change` is set."""
    before = secret.data.get(_CA_FILE)
    if not (ca := ca or before):
        raise InputError("give --coordinator NAMESPACE/RELEASE if it is in this cluster, and else its --ca-file")
    if before and before != ca:
        if not may_change:
            raise InputError(f"{secret.title} trusts another coordinator: to change over, add --new-key")
        report.done.append(f"Replaced the coordinator's certificate in {secret.title}: restart the federation pod.")
    secret.data[_CA_FILE] = ca


def _ensure_plant_key(
    secret: _Secret, file: str | Path | None, replace_key: bool, scratch: Path, report: Enrolment
) -> tuple[bytes | None, bytes]:
    """Make sure that a plant's Secret has a private key: the one in `file`, the one that it has, or a new one.

    Return the public halves of the key that it had before, if any, and of the key that it has afterwards.
    """

    def public_of(path: Path) -> bytes:
        return keys.public_key_pem(keys.load_or_create_private_key(path).public_key())

    if file and not Path(file).is_file():
        raise InputError(f"there is no file {file}")
    # The scratch file is named after the Secret, since an error about a damaged key names the file.
    existing_path, old_public = scratch / f"{_KEY_FILE} in {secret.title.replace('/', ' ')}", None
    if _KEY_FILE in secret.data:
        existing_path.write_bytes(secret.data[_KEY_FILE])
        old_public = public_of(existing_path)
    if file:
        path = Path(file)
    elif old_public and not replace_key:
        path = existing_path
    else:
        path = scratch / _KEY_FILE  # It does not exist, so a new key is created there.
    public = public_of(path)
    if public == old_public:
        report.done.append(f"Kept the key in {secret.title}.")
    elif old_public and not replace_key:
        raise InputError(f"{secret.title} has another key, which was kept: to replace it, add --new-key")
    else:
        secret.data[_KEY_FILE] = path.read_bytes()
        replaced = ", in place of the old: restart the federation pod" if old_public else ""
        report.done.append(f"Put a key into {secret.title}{replaced}.")
    return old_public, public


def _add_to_plant_list(plants: _Secret, plant: str, public: bytes, report: Enrolment) -> None:
    """Add a plant's public key to the coordinator's list, unless it was revoked or clashes with an enrolled one."""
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
    """Mark a plant's key as revoked in the coordinator's list."""
    if (public := plants.data.pop(f"{plant}.pub", None)) is None:
        raise InputError(f"{plants.title} has no plant {plant}")
    report.fingerprint = keys.fingerprint(public)
    plants.data[f"{plant}.{report.fingerprint.replace(' ', '')}.revoked"] = public
    report.done.append(f"Revoked the key {report.fingerprint} of {plant}, for good.")


def _write_file_to_send(path: Path, data: bytes, replaceable: bytes | None) -> str:
    """Write the file for the other side, and return its path.

    An existing file is overwritten only if it holds the same data, or the `replaceable` data.
    """
    try:
        if path.exists() and path.read_bytes() not in (data, replaceable):
            raise InputError(f"{path} holds something else, so nothing was changed: name another file with -o")
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"{path} cannot be written, so nothing was changed: {error.strerror}") from None
    return str(path)
