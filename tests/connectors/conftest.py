"""Fixtures for the tests of the connectors."""

import subprocess

import pytest


@pytest.fixture(scope="session")
def certificates(installed, tmp_path_factory):
    """Return a folder with a self-signed cert.pem for 127.0.0.1 and its key.pem."""
    installed("openssl")
    folder = tmp_path_factory.mktemp("certificates")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    command += " -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder
