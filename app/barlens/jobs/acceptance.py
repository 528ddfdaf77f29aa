"""Gathers a request's data, and refuses at once what could only fail later."""

from typing import NamedTuple

from barlens.datasets import Datasets, chunks
from barlens.jobs.job import JobKind
from barlens.jobs.task import Task
from barlens.market.series import Series, Source
from barlens.market.spacing import table_spacing
from barlens.market.table import Table
from barlens.models.checks import checked_plan
from barlens.models.file import load_stored_model
from barlens.models.request import Training, TrainingRequest
from barlens.research.request import EvaluationRequest, check_evaluation, plan_walk_forward
from barlens.schema import split_ref
from barlens.store.chunks import Chunk
from barlens.store.database import Store


class Accepted(NamedTuple):
    kind: JobKind
    task: Task
    model: str | None
    version: int | None = None


class _Data(NamedTuple):
    table: Table
    source: Source
    chunks: list[Chunk]


class Acceptance:
    """A task carries the very chunks that were checked, whatever happens to the dataset next."""

    def __init__(self, store: Store, max_matrix_values: int) -> None:
        self._models = store.models
        self._datasets = Datasets(store)
        self._max_values = max_matrix_values

    def training(self, request: TrainingRequest) -> Accepted:
        data = self._training_data(request)
        request = request.without_inline_data()
        plan = checked_plan(request, [Series(data.table, data.source)], self._max_values)
        return Accepted(
            "training", Task(request, data.source, data.chunks, plan=plan), request.name
        )

    def evaluation(self, request: EvaluationRequest) -> Accepted:
        if request.train is not None:
            return self._walk_forward(request, request.train)
        assert request.model is not None
        assert request.dataset is not None
        record = self._models.get(*split_ref(request.model))
        model_file = self._models.blob(record.name, record.version)
        model = load_stored_model(model_file, record.name, record.version)
        data = self._stored_data(request.dataset)
        check_evaluation(request, model, [Series(data.table, data.source)], self._max_values)
        task = Task(request, data.source, data.chunks, model_file)
        return Accepted("evaluation", task, record.name, record.version)

    def _walk_forward(self, request: EvaluationRequest, training: Training) -> Accepted:
        data = self._training_data(training)
        request = request.model_copy(update={"train": training.without_inline_data()})
        plan = plan_walk_forward(request, [Series(data.table, data.source)], self._max_values)
        return Accepted(
            "walk_forward", Task(request, data.source, data.chunks, plan=plan), training.name
        )

    def _training_data(self, request: Training) -> _Data:
        if request.dataset is not None:
            return self._stored_data(request.dataset)
        table = request.inline_table()
        encoded = chunks.encode(table)
        source = Source(
            dataset=None,
            sha256=chunks.digest(encoded),
            symbol=request.symbol,
            spacing_seconds=table_spacing(table),
            set_aside=[name for name in request.columns or () if name not in table.columns],
        )
        return _Data(table, source, encoded)

    def _stored_data(self, name: str) -> _Data:
        info, encoded = self._datasets.snapshot(name)
        return _Data(chunks.decode(encoded), info.source, encoded)
