"""Checks a request's API key: before its body is read, unless the key is in the body."""

import hashlib
import hmac
from collections.abc import Sequence

from fastapi import HTTPException
from pydantic import SecretStr


class Keys:
    def __init__(self, keys: Sequence[SecretStr]) -> None:
        # Digests are of one length, so that the time taken does not tell a key's.
        self._digests = [hashlib.sha256(key.get_secret_value().encode()).digest() for key in keys]

    def check_header(self, authorization: str) -> bool:
        """Whether the request needs no other key. A wrong bearer token is refused at once."""
        if not self._digests:
            return True
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            return False
        if not self._knows(token.strip(" \t").encode("latin-1")):
            raise _wrong()
        return True

    def accepts(self, field: object) -> bool:
        return bool(field) and self._knows(str(field).encode())

    def require(self, field: object) -> None:
        """For a request with no bearer token, given its `api_key` field."""
        if not field:
            message = "A key is required: send it as Authorization: Bearer, or as api_key."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        if not self.accepts(field):
            raise _wrong()

    def _knows(self, key: bytes) -> bool:
        offered = hashlib.sha256(key).digest()
        return any(hmac.compare_digest(offered, each) for each in self._digests)


def _wrong() -> HTTPException:
    return HTTPException(403, "The key is wrong.")
