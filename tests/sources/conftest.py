from dataclasses import replace

import pytest

from benchmarks.generators.sources import Site
from cbir.sources import archives, iiif, opening, parquet, protocols, remote
from tests.helpers import encoded, tiny


@pytest.fixture
def pictures():
    return {f"{seed}.png": encoded(tiny(seed), "PNG") for seed in range(4)}


@pytest.fixture(autouse=True)
def limits(monkeypatch, tmp_path):
    """Sets limits for one test. Retries are quick, and nothing is taken from the machine's own settings."""

    def tune(**fields):
        tuned = replace(protocols.LIMITS, **fields)
        for module in (archives, iiif, opening, parquet, protocols, remote):
            monkeypatch.setattr(module, "LIMITS", tuned)

    tune(backoff_seconds=0.005)
    for name in ("NETRC", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tune


@pytest.fixture
def forget(monkeypatch):
    """Forgets the credentials and contents that this process holds, as a new one would have none."""

    def as_a_new_process():
        monkeypatch.setattr(remote, "_signed", {})
        monkeypatch.setattr(remote, "_logins", {})
        remote._hosts.clear()
        monkeypatch.setattr(opening, "_open", opening._OpenSources())

    as_a_new_process()
    return as_a_new_process


@pytest.fixture
def site(pictures, forget):
    pytest.importorskip("requests")
    with Site(pictures) as running:
        yield running


@pytest.fixture(scope="session")
def s3_server():
    pytest.importorskip("s3fs"), pytest.importorskip("flask")
    moto = pytest.importorskip("moto.server")
    (server := moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A client of an S3 server on loopback, which cbir finds through the usual variables."""
    import boto3

    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3_server)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-key-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret-key")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    return boto3.client("s3")
