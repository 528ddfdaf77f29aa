"""Everything that a job needs, frozen as chunks when it is accepted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from barlens.market.series import Source
from barlens.models.plan import Plan
from barlens.models.request import TrainingRequest
from barlens.research.request import EvaluationRequest
from barlens.schema import Schema
from barlens.store.chunks import Chunk
from barlens.store.jobs import JobChunks

SIGNALS = "signals"
"""The role of a walk-forward's CSV among a finished job's chunks."""


class _Order(Schema):
    request: TrainingRequest | EvaluationRequest
    source: Source


@dataclass(frozen=True)
class Task:
    request: TrainingRequest | EvaluationRequest
    source: Source
    data: Sequence[Chunk]
    model_file: bytes | None = None
    plan: Plan | None = None
    """None for a stored model's evaluation, and in a job queued under schema 0001."""

    def to_chunks(self) -> JobChunks:
        # Some defaults depend on which fields the user left out.
        order = _Order(request=self.request, source=self.source).model_dump_json(exclude_unset=True)
        model = [] if self.model_file is None else [Chunk.of(self.model_file)]
        plan = [] if self.plan is None else [Chunk.of(self.plan.model_dump_json().encode())]
        return {
            "order": [Chunk.of(order.encode())],
            "data": self.data,
            "model": model,
            "plan": plan,
        }

    @classmethod
    def from_chunks(cls, chunks: JobChunks) -> Self:
        order = _Order.model_validate_json(chunks["order"][0].verified())
        model_file = chunks["model"][0].verified() if chunks.get("model") else None
        plan = (
            Plan.model_validate_json(chunks["plan"][0].verified()) if chunks.get("plan") else None
        )
        return cls(order.request, order.source, chunks["data"], model_file, plan)
