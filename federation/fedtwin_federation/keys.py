"""Create and read the keys and certificates by which a coordinator and its plants know each other.

The coordinator has its own certificate authority (`ca.key` and `ca.crt`), which signs its TLS certificate. Each plant
trusts that authority alone. A plant proves who it is with a private key, whose public half the coordinator has
enrolled. All of these files are in the text format PEM.
"""

import hashlib
import ipaddress
import os
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Final

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from fedtwin_twins.errors import InputError

_CERTIFICATE_LIFETIME: Final = timedelta(days=3653)  # ten years


def load_or_create_private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    """Return the private key in this file, after creating one if the file is missing.

    The file is made readable by its owner alone, where that is possible.
    """
    try:
        if not path.exists():
            text = ec.generate_private_key(ec.SECP256R1()).private_bytes(
                Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
            )
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(text)
        if (mode := path.stat().st_mode) & 0o077:  # Users other than the owner have rights to it.
            with suppress(OSError):  # A key that is mounted read-only has the rights that its mount gives.
                path.chmod(mode & 0o700)
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except OSError as error:
        raise InputError(f"{path} cannot be used: {error.strerror}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(f"{path} is not an elliptic-curve private key in PEM form, without a passphrase")
    return key


def public_key_pem(key: ec.EllipticCurvePublicKey) -> bytes:
    """Return a public key as PEM, which is the form by which the SuperLink knows a plant."""
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def read_public_key(path: Path) -> bytes:
    """Read a plant's public key from a file, check it, and return it in the form of `public_key_pem`."""
    text = _read_pem(path)
    try:
        key = serialization.load_pem_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name not in ("secp256r1", "secp384r1", "secp521r1"):
        raise InputError(f"{path} is not a plant's public key: ask the plant for its federation.pub")
    return public_key_pem(key)


def fingerprint(public: bytes) -> str:
    """Return a digest of a public key that is short enough to compare on the telephone."""
    return hashlib.sha256(public).digest()[:12].hex(" ", 2)


def tls_context_trusting(ca_file: Path) -> ssl.SSLContext:
    """Return a TLS client context that trusts the certificate authority in this file and no other."""
    context, text = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), _read_pem(ca_file)
    try:
        context.load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError):
        raise InputError(f"{ca_file} is not a certificate: ask the coordinator for its ca.crt") from None
    return context


def create_authority(folder: Path) -> None:
    """Write a certificate authority to the folder: `ca.key` unless it exists, and the self-signed `ca.crt`."""
    key = load_or_create_private_key(folder / "ca.key")
    usage = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    _write_certificate(folder / "ca.crt", key, key, x509.BasicConstraints(ca=True, path_length=0), usage)


def create_server_certificate(folder: Path, host: str) -> None:
    """Write `server.crt`, signed by the folder's authority, for the host that plants connect to and for loopback."""
    try:
        name: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        name = x509.DNSName(host)
    names = x509.SubjectAlternativeName([name, x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    if not (folder / "ca.key").exists():
        raise InputError(f"{folder} has lost its ca.key: restore it, or the plants will need a new ca.crt")
    _write_certificate(
        folder / "server.crt",
        load_or_create_private_key(folder / "server.key"),
        load_or_create_private_key(folder / "ca.key"),
        names,
    )


def _write_certificate(
    path: Path,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    *critical_extensions: x509.ExtensionType,
) -> None:
    """Write a certificate for the public half of `key`, signed by `signer`."""

    def name(owner: ec.EllipticCurvePrivateKey) -> x509.Name:
        common_name = f"fedtwin {fingerprint(public_key_pem(owner.public_key()))}"
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])

    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        name(signer),
        name(key),
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(days=1),
        now + _CERTIFICATE_LIFETIME,
    )
    builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    builder = builder.add_extension(
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
    )
    for extension in critical_extensions:
        builder = builder.add_extension(extension, critical=True)
    path.write_bytes(builder.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM))


def _read_pem(path: Path) -> str:
    """Return the text of a PEM file without byte-order marks, indents, blank lines or Windows line ends.

    Such files are sent by mail and pass through Notepad, which add all of these.
    """
    try:
        with path.open("rb") as file:
            text = file.read(2**16).replace(b"\0", b"").decode("ascii", "ignore")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    return "".join(f"{line.strip()}\n" for line in text.splitlines() if line.strip())
