"""Who may do what: keys, or without them, only this machine's own programs."""

from functools import lru_cache
from hmac import compare_digest
from urllib.parse import urlsplit

from fastapi import Response

from barlens.api.problems import problem
from barlens.settings import Settings, is_loopback

# Apart from the two probes, these are fixed files that hold no data.
OPEN_PATHS = frozenset({"/health", "/ready", "/", "/docs", "/openapi.json"})
_OPEN_FOLDER = "/static/"
_READING_POSTS = frozenset({"/softmax", "/weights", "/probability", "/features"})


class Access:
    def __init__(self, settings: Settings) -> None:
        self._api_key, self._read_key = (
            key.get_secret_value().encode() if key else None
            for key in (settings.api_key, settings.read_key)
        )
        self._trusted_origins = {origin.encode() for origin in settings.cors_origins}

    def refusal(self, method: str, path: str, headers: dict[bytes, bytes]) -> Response | None:
        """Whatever is not listed as open or as reading needs the full key."""
        if self._api_key is None:
            return self._refusal_without_keys(headers)
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        key = token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
        if compare_digest(key, self._api_key):
            return None
        is_get = method in ("GET", "HEAD")
        if is_get and (path in OPEN_PATHS or path.startswith(_OPEN_FOLDER)):
            return None
        if self._read_key is None or not compare_digest(key, self._read_key):
            detail = "Send a valid key as `Authorization: Bearer KEY` or as `X-API-Key: KEY`."
            return problem(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})
        if is_get or path in _READING_POSTS:
            return None
        return problem(403, "read_only_key", "The read key changes nothing. Send the API key.")

    def _refusal_without_keys(self, headers: dict[bytes, bytes]) -> Response | None:
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if not _names_loopback(host):
            return problem(
                403,
                "foreign_host",
                "Without BARLENS_API_KEY the service answers only as localhost or 127.0.0.1.",
            )
        if origin is None or origin.partition(b"://")[2] == host or origin in self._trusted_origins:
            return None
        return problem(
            403,
            "foreign_origin",
            "A page from another site may not call this service. List it in BARLENS_CORS_ORIGINS.",
        )


@lru_cache(maxsize=32)
def _names_loopback(host_header: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header.decode('latin-1')}").hostname or "")
    except ValueError:
        return False
