"""/features"""

from typing import Annotated

from fastapi import Query, Response

from barlens.api.encoding import CSV_REPLY, encoded
from barlens.api.route import new_router
from barlens.api.services import Injected
from barlens.api.shapes import FeatureRows
from barlens.schema import Schema, Symbol
from barlens.serving.request import FeaturesRequest, Format
from barlens.serving.views import show_features

router = new_router("datasets")


class FeaturesQuery(Schema):
    format: Format = "json"
    symbol: Symbol | None = None


@router.post("/features", response_model=FeatureRows, responses=CSV_REPLY)
def features(
    services: Injected, query: Annotated[FeaturesQuery, Query()], body: FeaturesRequest
) -> Response:
    """Exactly what a model with this recipe would see, before scaling."""
    services.datasets.require_symbol(body.dataset, query.symbol)
    max_numbers = services.settings.max_reply_numbers if query.format == "json" else None
    return encoded(show_features(body, services.datasets, max_numbers), query.format)
