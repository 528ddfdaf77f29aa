"""Each kind of job: what the API checks and freezes, and what the training process computes.

Only that process imports the fitting code, so the functions that need it import it themselves.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import orjson

from barlens.compute.backend import Compute
from barlens.datasets import Datasets, chunks
from barlens.jobs.job import JobKind, data_role
from barlens.jobs.queue import RUN_JOB, RUN_SEARCH, Workflow
from barlens.market.series import Series, Source
from barlens.market.spacing import table_spacing
from barlens.models.checks import checked_plan
from barlens.models.file import dump_model, load_model, load_stored_model
from barlens.models.memo import Memo
from barlens.models.model import Model
from barlens.models.plan import Plan
from barlens.models.request import Training, TrainingRequest
from barlens.models.stages.fitting import StageProgress
from barlens.research.request import EvaluationRequest, check_evaluation, plan_walk_forward
from barlens.research.searches.plan import Fit, plan_search
from barlens.research.searches.request import SearchRequest
from barlens.research.searches.result import TRIAL_RESULTS
from barlens.schema import Schema, split_ref
from barlens.settings import Settings
from barlens.store.chunks import Chunk
from barlens.store.database import Store
from barlens.store.jobs import JobChunks, NewOpening, Success
from barlens.store.models import ModelRecord, NewModel

Request = TypeVar("Request", bound=Schema)

_MEMO = Memo(128 << 20)
"""What the walk-forwards and searches in one training process share."""


class Pinned(NamedTuple):
    """The very chunks that were checked, whatever happens to their dataset next."""

    source: Source
    chunks: Sequence[Chunk]


def _series(data: Sequence[Pinned]) -> list[Series]:
    return [Series(chunks.decode(pinned.chunks), pinned.source) for pinned in data]


@dataclass(frozen=True)
class Task(Generic[Request]):
    """Everything that a job needs, frozen as chunks when it is accepted."""

    request: Request
    data: Sequence[Pinned]
    model_file: bytes | None = None
    plan: Plan | None = None
    """None for a stored model's evaluation, and in a job queued under schema 0001."""
    parts: JobChunks = field(default_factory=dict)
    """Any other chunks, by role."""

    def to_chunks(self) -> JobChunks:
        order = {
            # Some defaults depend on which fields the user left out.
            "request": orjson.Fragment(self.request.model_dump_json(exclude_unset=True)),
            "sources": [pinned.source.model_dump(mode="json") for pinned in self.data],
            "plan": self.plan and orjson.Fragment(self.plan.model_dump_json()),
        }
        return {
            **self.parts,
            "order": [Chunk.of(orjson.dumps(order))],
            "model": [] if self.model_file is None else [Chunk.of(self.model_file)],
            **{data_role(place): pinned.chunks for place, pinned in enumerate(self.data)},
        }

    @classmethod
    def from_chunks(cls, schema: type[Request], stored: JobChunks) -> Self:
        order = orjson.loads(stored["order"][0].verified())
        request = schema.model_validate_json(orjson.dumps(order.get("request")))
        # A job queued under schema 0001 has one `source`.
        sources = map(Source.model_validate, order.get("sources") or [order["source"]])
        data = [Pinned(source, stored.get(data_role(n), ())) for n, source in enumerate(sources)]
        model_file = stored["model"][0].verified() if stored.get("model") else None
        plan = Plan.model_validate_json(orjson.dumps(order["plan"])) if order.get("plan") else None
        own = {"order", "model", *map(data_role, range(len(data)))}
        parts = {role: chunks for role, chunks in stored.items() if role not in own}
        return cls(request, data, model_file, plan, parts)


class Accepted(NamedTuple):
    task: Task[Any]
    model: str | None
    version: int | None = None


class _StoredModel(NamedTuple):
    record: ModelRecord
    file: bytes
    model: Model


class Intake:
    """What a kind draws on while it accepts a request."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.models = store.models
        self.max_values = settings.max_matrix_values
        self._datasets = Datasets(store)

    def model(self, ref: str) -> _StoredModel:
        record = self.models.get(*split_ref(ref))
        file = self.models.blob(record.name, record.version)
        return _StoredModel(record, file, load_stored_model(file, record.name, record.version))

    def stored(self, *datasets: str) -> list[Pinned]:
        snapshots = map(self._datasets.snapshot, datasets)
        return [Pinned(info.source, encoded) for info, encoded in snapshots]

    def training_data(self, request: Training) -> list[Pinned]:
        if request.dataset_names:
            return self.stored(*request.dataset_names, *request.trade_lists)
        table = request.inline_table()
        encoded = chunks.encode(table)
        source = Source(
            dataset=None,
            sha256=chunks.digest(chunks.hashes_of(encoded)),
            symbol=request.symbol,
            spacing_seconds=table_spacing(table),
            set_aside=[name for name in request.columns or () if name not in table.columns],
        )
        return [Pinned(source, encoded)]


@dataclass(frozen=True)
class Kind(Generic[Request]):
    request: type[Request]
    accept: Callable[[Request, Intake], Accepted]
    """Refuses at once what could only fail later."""
    perform: Callable[[Task[Request], Compute, StageProgress], Success]
    outputs: tuple[str, ...] = ()
    """The names of the CSV files that `perform` makes."""
    workflow: Workflow = RUN_JOB


def _accept_training(request: TrainingRequest, intake: Intake) -> Accepted:
    data = intake.training_data(request)
    request = request.without_inline_data()
    start = intake.model(request.start_from) if request.start_from else None
    plan = checked_plan(request, _series(data), intake.max_values, start.model if start else None)
    return Accepted(Task(request, data, start.file if start else None, plan), request.name)


def _train(task: Task[TrainingRequest], compute: Compute, progress: StageProgress) -> Success:
    from barlens.models.training.train import should_activate, train

    request, data = task.request, _series(task.data)
    plan = task.plan or checked_plan(request, data, sys.maxsize)
    start = load_model(task.model_file) if task.model_file else None
    model = train(request, plan, data, compute, progress, start)
    info, activate = model.info.model_dump(mode="json"), should_activate(request, model)
    return Success(model=NewModel(request.name, dump_model(model), info, activate))


def _accept_evaluation(request: EvaluationRequest, intake: Intake) -> Accepted:
    assert request.model is not None
    record, model_file, model = intake.model(request.model)
    data = intake.stored(*request.dataset_names, *request.trade_lists)
    check_evaluation(request, model, _series(data), intake.max_values)
    return Accepted(Task(request, data, model_file), record.name, record.version)


def _evaluate(task: Task[EvaluationRequest], compute: Compute, progress: StageProgress) -> Success:
    from barlens.research.evaluations import evaluate

    assert task.model_file is not None
    progress("score", 0)
    return _reported(
        *evaluate(load_model(task.model_file), task.request, _series(task.data), compute)
    )


def _accept_walk(request: EvaluationRequest, intake: Intake) -> Accepted:
    assert request.train is not None
    data, training = intake.training_data(request.train), request.train.without_inline_data()
    request = request.model_copy(update={"train": training})
    plan = plan_walk_forward(request, _series(data), intake.max_values)
    task = Task(request, data, plan=plan)
    if request.of is None:
        return Accepted(task, training.name)
    record = intake.models.get(*split_ref(request.of))
    return Accepted(task, record.name, record.version)


def _walk(task: Task[EvaluationRequest], compute: Compute, progress: StageProgress) -> Success:
    from barlens.research.evaluations import walk_forward

    request, data = task.request, _series(task.data)
    plan = task.plan or plan_walk_forward(request, data, sys.maxsize)
    return _reported(*walk_forward(request, plan, data, compute, progress, _MEMO))


def _accept_search(request: SearchRequest, intake: Intake) -> Accepted:
    data: list[Pinned] = []

    def load(dataset: str) -> Series:
        data.extend(intake.stored(dataset))
        return _series(data[-1:])[0]

    fits = plan_search(request, load, intake.max_values)
    orders = [Chunk.of(fit.model_dump_json().encode()) for fit in fits]
    return Accepted(Task(request, data, parts={"fits": orders}), None)


def _search(task: Task[SearchRequest], compute: Compute, progress: StageProgress) -> Success:
    """One `fit` with the data that it reads, or else the verdict on all of them."""
    from barlens.research.searches.conclusion import Judge, Tried
    from barlens.research.searches.trials import Evidence, run_fit

    def read(role: str) -> list[bytes]:
        return [chunk.verified() for chunk in task.parts.get(role, ())]

    def data_of(fit: Fit) -> list[Series]:
        return _series([task.data[place] for place in fit.places])

    if "fit" in task.parts:
        fit = Fit.model_validate_json(read("fit")[0])
        results, evidence = run_fit(task.request, fit, data_of(fit), compute, progress, _MEMO)
        parts = {"results": TRIAL_RESULTS.dump_json(results), "evidence": evidence.to_bytes()}
        return Success(outputs=_as_chunks(parts))
    tried = [
        Tried(
            Fit.model_validate_json(fit),
            TRIAL_RESULTS.validate_json(results),
            Evidence.from_bytes(evidence) if evidence else None,
        )
        for fit, results, evidence in zip(*map(read, ("fits", "results", "evidence")), strict=True)
    ]
    earlier = read("openings")
    judge = Judge(task.request, data_of, earlier, compute, progress, _MEMO)
    result, files, opening = judge.conclude(tried)
    return replace(_reported(result, files), opening=opening and NewOpening(*opening, len(earlier)))


def _reported(result: Schema, files: dict[str, bytes]) -> Success:
    return Success(result=result.model_dump(mode="json"), outputs=_as_chunks(files))


def _as_chunks(files: dict[str, bytes]) -> JobChunks:
    return {name: [Chunk.of(file)] for name, file in files.items()}


KINDS: dict[JobKind, Kind[Any]] = {
    "training": Kind(TrainingRequest, _accept_training, _train),
    "evaluation": Kind(EvaluationRequest, _accept_evaluation, _evaluate, outputs=("trades",)),
    "walk_forward": Kind(EvaluationRequest, _accept_walk, _walk, outputs=("signals", "trades")),
    "search": Kind(SearchRequest, _accept_search, _search, ("trades", "final_trades"), RUN_SEARCH),
}
