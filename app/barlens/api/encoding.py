"""A reply as JSON, or as CSV that is streamed if it is long."""

from itertools import chain
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse

from barlens.serving.reply import Reply
from barlens.serving.request import Format

CSV_REPLY: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}}
}
"""The OpenAPI entry of a route that can answer in CSV."""


def encoded(reply: Reply, reply_format: Format) -> Response:
    if reply_format == "json":
        return Response(reply.as_json(), media_type="application/json")
    parts = reply.as_csv()
    first, second = next(parts), next(parts, None)
    if second is None:
        return Response(first, media_type="text/csv")
    return StreamingResponse(chain((first, second), parts), media_type="text/csv")
