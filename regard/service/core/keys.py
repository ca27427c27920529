"""Checks API keys."""

import hashlib
import hmac
from collections.abc import Sequence

from pydantic import SecretStr

from regard.errors import RegardError


class MissingKeyError(RegardError):
    def __init__(self) -> None:
        super().__init__("A key is required: send it as Authorization: Bearer, or as api_key.")


class WrongKeyError(RegardError):
    def __init__(self) -> None:
        super().__init__("The key is wrong.")


class Keys:
    def __init__(self, keys: Sequence[SecretStr]) -> None:
        self.required = bool(keys)
        # Digests are of one length, so that the time taken does not tell a key's.
        self._digests = [hashlib.sha256(key.get_secret_value().encode()).digest() for key in keys]

    def accepts(self, key: object) -> bool:
        """A key is a header's bytes, or a field of any type."""
        offered = hashlib.sha256(key if isinstance(key, bytes) else str(key).encode()).digest()
        return bool(key) and any(hmac.compare_digest(offered, each) for each in self._digests)

    def require(self, key: object) -> None:
        if not key:
            raise MissingKeyError
        if not self.accepts(key):
            raise WrongKeyError
