"""The web page and its JSON API."""

from cbir.web.app import create_app

__all__ = ["create_app"]
