"""What a user can set on a perceptron."""

from typing import Annotated, Literal

from pydantic import Field

from barlens.models.stages.kmeans.params import MAX_CLUSTERS
from barlens.schema import Schema

Units = Annotated[int, Field(ge=1, le=1024)]


class PerceptronParams(Schema):
    clusters: int | None = Field(default=None, ge=2, le=MAX_CLUSTERS)
    """How many centres the softmax has. The default is that of `kmeans`."""
    hidden: tuple[Units, ...] = Field(default=(64, 32, 16), min_length=3, max_length=3)
    """The units in each hidden layer."""
    epochs: int = Field(default=60, ge=1, le=1000)
    """The most passes over the rows. Training stops sooner once held-back rows stop improving."""
    inputs: Literal["both", "softmax"] = "both"
    """The softmax beside all the features, or alone."""
