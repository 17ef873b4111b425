"""Users' texts are stored as bytes, so that even a name that is not valid Unicode comes back as it was."""

import sqlite3


def encode_text(value: str | None) -> bytes | None:
    return None if value is None else value.encode(errors="surrogatepass")


def decode_text(value: bytes | None) -> str | None:
    if not isinstance(value, bytes | None):
        raise sqlite3.DatabaseError("a text is not stored as bytes")
    return None if value is None else value.decode(errors="surrogatepass")
