"""Serves the dashboard: a page of fixed files that gets all its data from the public API."""

import mimetypes
import os
from importlib.metadata import distribution
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_PLOTLY = "plotly.min.js"
_HASH_OF_NOTHING = "sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "connect-src 'self'",
    "style-src 'self'",
    # Plotly adds <style> elements that differ by version, sets empty style attributes, and draws
    # heat maps as images.
    "style-src-elem 'self' 'unsafe-inline'",
    f"style-src-attr 'unsafe-hashes' '{_HASH_OF_NOTHING}'",
    "img-src 'self' data: blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class _Files(StaticFiles):
    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        if path != _PLOTLY:
            return super().lookup_path(path)
        bundle = Path(str(distribution("plotly").locate_file(f"plotly/package_data/{_PLOTLY}")))
        return str(bundle), bundle.stat()

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # Our modules are checked on each load, so that an upgrade never mixes old with new.
        caching = "public, max-age=86400" if path == _PLOTLY else "no-cache"
        response.headers.update(_HEADERS | {"Cache-Control": caching})
        return response


def attach_dashboard(app: FastAPI) -> None:
    # A system's own table can call these plain text, and browsers then refuse to run them.
    mimetypes.add_type("text/javascript", ".js")
    files = _Files(directory=Path(__file__).parent / "static")

    async def page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    app.add_route("/", page, include_in_schema=False)
    app.mount("/static", files)
