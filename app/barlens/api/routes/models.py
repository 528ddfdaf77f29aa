"""/models"""

from datetime import datetime
from typing import Annotated, Literal, Self

from fastapi import Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, model_validator

from barlens.api import bulk
from barlens.api.bodies import parsing_file, read_file
from barlens.api.routes.datasets import hand_over_if_large
from barlens.api.routes.jobs import ACCEPTED, IdempotencyKey, StartQuery, job_reply
from barlens.api.routing import CSV_REPLY, FILE_BODY, MOST_LIGHT_NUMBERS, Page, new_router
from barlens.api.services import Injected, Services
from barlens.jobs.job import Job
from barlens.market.period import Period
from barlens.market.series import Series
from barlens.models.file import current_info, load_imported_model
from barlens.models.model import HoldoutSample, ModelInfo
from barlens.models.request import TrainingRequest
from barlens.schema import ModelRef, Name, Schema, split_ref
from barlens.serving import learned
from barlens.serving.cache import ServedModel
from barlens.serving.cluster_bars import AverageBars, average_bars
from barlens.serving.reply import require_reply_size
from barlens.serving.rules import RuleTable, count_rules, rule_table, scored_table
from barlens.store.models import ModelRecord
from barlens.writers import write_json

router = new_router("models")

_MOST_LIGHT_RULES = 500


class _Stored(Schema):
    name: str
    version: int
    active: bool
    created_at: datetime


class ModelVersion(ModelInfo, _Stored):
    @classmethod
    def of(cls, record: ModelRecord) -> Self:
        stored = {name: getattr(record, name) for name in _Stored.model_fields}
        return cls.model_validate(current_info(record.info) | stored)


class ExportQuery(Schema):
    format: Literal["barlens", "onnx", "mql5"] = "barlens"
    """`barlens` is for /import. `onnx` runs without the service, and `mql5` is a zip with that
    file and an Expert Advisor."""


class ImportQuery(Schema):
    activate: bool = True


class RulesQuery(Page, Period):
    dataset: Name | None = None

    @model_validator(mode="after")
    def _period_of_a_dataset(self) -> Self:
        if (self.start or self.end) and self.dataset is None:
            raise ValueError("`from` and `to` need `dataset`")
        return self


class ClusterBarsQuery(Schema):
    dataset: Name


class Activation(Schema):
    version: int = Field(ge=1, lt=1_000_000_000)


@router.post("/models", status_code=201, response_model=ModelVersion, responses=ACCEPTED)
async def train_model(
    request: Request,
    services: Injected,
    query: Annotated[StartQuery, Query()],
    body: TrainingRequest,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Answers 202 with a job. With `wait`, it answers 201 with the model if that is ready."""
    training = body.model_copy(update={"symbol": body.symbol or query.symbol})
    await run_in_threadpool(hand_over_if_large, services, body.dataset, *body.datasets or ())
    job = await run_in_threadpool(services.jobs.train, training, idempotency_key)
    return await job_reply(request, job, query.wait, _trained_model)


def _trained_model(services: Services, job: Job) -> Response:
    assert job.model is not None
    model = ModelVersion.of(services.store.models.get(job.model, job.version))
    return Response(model.model_dump_json(), 201, media_type="application/json")


@router.get("/models")
def list_models(services: Injected, query: Annotated[Page, Query()]) -> list[ModelVersion]:
    """Each name's active version, or else its newest."""
    return [ModelVersion.of(record) for record in query.of(services.store.models.list())]


@router.get("/models/{ref}")
def get_model(services: Injected, ref: ModelRef) -> ModelVersion:
    return _once_served(services, services.store.models.get(*split_ref(ref)))


@router.get("/models/{name}/versions")
def list_versions(
    services: Injected, name: Name, query: Annotated[Page, Query()]
) -> list[ModelVersion]:
    """Oldest first."""
    return [ModelVersion.of(record) for record in query.of(services.store.models.versions(name))]


@router.post("/models/{name}/activate")
def activate_version(services: Injected, name: Name, body: Activation) -> ModelVersion:
    """Promotes a version, or rolls back to one."""
    # Loading it first keeps a damaged version from replacing one that works.
    services.models.get(f"{name}@{body.version}")
    return _once_served(services, services.store.models.activate(name, body.version))


@router.delete("/models/{ref}", status_code=204)
def delete_model(services: Injected, ref: ModelRef) -> None:
    """A bare name deletes every version. The active one cannot go while others stay."""
    services.store.models.delete(*split_ref(ref))
    services.models.refresh()


@router.get(
    "/models/{ref}/export",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}, "application/zip": {}}}},
)
def export_model(
    services: Injected, ref: ModelRef, query: Annotated[ExportQuery, Query()]
) -> Response:
    """One self-contained file."""
    bulk.hand_over()
    # Loading it first keeps a damaged blob from passing for a backup.
    served = services.models.get(ref)
    is_zip = query.format == "mql5"
    name = f"{served.name}-{served.version}.{'zip' if is_zip else query.format}"
    return Response(
        _exported(services, served, query.format),
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
        media_type="application/zip" if is_zip else "application/octet-stream",
    )


def _exported(services: Services, served: ServedModel, form: str) -> bytes:
    if form == "barlens":
        return services.store.models.blob(served.name, served.version)
    # Only a process that exports needs the onnx package.
    from barlens.export.expert import expert_zip
    from barlens.export.onnx_file import onnx_file

    most_numbers = services.settings.max_reply_numbers
    if form == "onnx":
        return onnx_file(served.model, f"{served.name}@{served.version}", most_numbers)
    return expert_zip(served.model, served.name, served.version, most_numbers)


@router.post("/models/{name}/import", status_code=201, openapi_extra=FILE_BODY)
async def import_model(
    request: Request, services: Injected, name: Name, query: Annotated[ImportQuery, Query()]
) -> ModelVersion:
    """Adds an exported file as the name's next version."""
    blob = await read_file(request)

    def add() -> ModelVersion:
        with parsing_file(len(blob), services.settings, "max_upload_bytes"):
            info = load_imported_model(blob).info.model_dump(mode="json")
        return _once_served(services, services.store.models.add(name, blob, info, query.activate))

    return await run_in_threadpool(add)


@router.get("/models/{ref}/clusters", response_model=learned.ClusterTable)
def get_clusters(services: Injected, ref: ModelRef, query: Annotated[Page, Query()]) -> Response:
    """Centres are in the features' own units. `limit` and `offset` count clusters."""
    model = services.models.get(ref).model
    numbers = learned.numbers_in_centers(model, query.span)
    advice = "Ask for fewer clusters at a time, with `limit` and `offset`."
    require_reply_size(numbers, services.settings.max_reply_numbers, advice)
    if numbers > MOST_LIGHT_NUMBERS:
        bulk.hand_over()
    table = learned.cluster_table(model, query.span)
    return Response(write_json(dict(table)), media_type="application/json")


@router.get("/models/{ref}/clusters/{cluster}/bars")
def get_cluster_bars(
    services: Injected,
    ref: ModelRef,
    cluster: Annotated[int, Path(ge=0)],
    query: Annotated[ClusterBarsQuery, Query()],
) -> AverageBars:
    """The cluster's average window of bars in a dataset."""
    model = services.models.get(ref).model
    hand_over_if_large(services, query.dataset)
    return average_bars(model, cluster, services.datasets, query.dataset, services.compute)


@router.get("/models/{ref}/rules")
def get_rules(
    services: Injected, ref: ModelRef, query: Annotated[RulesQuery, Query()]
) -> RuleTable:
    """With `dataset`, each rule is scored on its rows from `from` to `to`."""
    model = services.models.get(ref).model
    if query.dataset or count_rules(model, query.span) > _MOST_LIGHT_RULES:
        bulk.hand_over()
    table = rule_table(model, query.span)
    if query.dataset is None:
        return table
    info, rows, _ = services.datasets.load(query.dataset)
    return scored_table(
        table, model, Series(rows, info.source), query, services.settings.max_matrix_values
    )


@router.get("/models/{ref}/loss")
def get_loss_curve(services: Injected, ref: ModelRef) -> learned.LossCurve:
    """A perceptron's loss after each epoch."""
    return learned.loss_curve(services.models.get(ref).model)


@router.get("/models/{ref}/holdout")
def get_holdout(services: Injected, ref: ModelRef) -> HoldoutSample:
    """The newest holdout rows, as forecast by the fit that had not seen them."""
    return learned.holdout_sample(services.models.get(ref).model)


@router.get("/models/{ref}/trades", response_class=Response, responses=CSV_REPLY)
def get_trades(services: Injected, ref: ModelRef) -> Response:
    """The holdout's trades, which its report adds up."""
    return Response(learned.holdout_trades(services.models.get(ref).model), media_type="text/csv")


def _once_served(services: Services, record: ModelRecord) -> ModelVersion:
    """Whoever has been shown a version as active must not then be answered by another."""
    services.models.refresh()
    return ModelVersion.of(record)
