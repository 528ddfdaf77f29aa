"""What a user may set for k-means."""

from pydantic import Field

from barlens.schema import Schema

MAX_CLUSTERS = 20_000

_DEFAULT_CLUSTERS = 500
_ROWS_PER_CLUSTER = 20


class KMeansParams(Schema):
    clusters: int | None = Field(None, ge=1, le=MAX_CLUSTERS)
    """By default 500, or one for each 20 rows if that is fewer, and at least 2."""
    max_iter: int = Field(100, ge=1, le=10_000)
    """The most times that the centres are moved."""
    tol: float = Field(1.5e-3, ge=0, le=1)
    """Stop once an iteration lowers the mean squared distance by no more than this share."""

    def cluster_count(self, rows: int) -> int:
        return self.clusters or max(2, min(_DEFAULT_CLUSTERS, rows // _ROWS_PER_CLUSTER))
