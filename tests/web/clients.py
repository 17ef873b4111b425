"""A client that calls the app in this process."""


def client_of(index, headers=None, **options):
    """Return a test client of `create_app(index, **options)`. It imports late, as the `web` extra may be missing."""
    from starlette.testclient import TestClient

    from cbir.web import create_app

    return TestClient(create_app(index, **options), base_url="http://127.0.0.1:8000", headers=headers)
