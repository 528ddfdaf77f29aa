"""What a job computes. Only the training process imports this."""

import sys

from barlens.compute.backend import Compute
from barlens.datasets.chunks import decode
from barlens.jobs.task import SIGNALS, Task
from barlens.market.series import Series
from barlens.models.checks import checked_plan
from barlens.models.file import dump_model, load_model
from barlens.models.request import TrainingRequest
from barlens.models.stages.fitting import StageProgress
from barlens.models.training.train import should_activate, train
from barlens.research.evaluations import evaluate, walk_forward
from barlens.research.request import plan_walk_forward
from barlens.store.chunks import Chunk
from barlens.store.models import NewModel
from barlens.store.runs import Success


def perform(task: Task, compute: Compute, progress: StageProgress) -> Success:
    progress("load", 0)
    request, data = task.request, [Series(decode(task.data), task.source)]
    if isinstance(request, TrainingRequest):
        plan = task.plan or checked_plan(request, data, sys.maxsize)
        model = train(request, plan, data, compute, progress)
        info = model.info.model_dump(mode="json")
        activate = should_activate(request, model)
        return Success(model=NewModel(request.name, dump_model(model), info, activate))
    if task.model_file is not None:
        progress("score", 0)
        report = evaluate(load_model(task.model_file), request, data, compute)
        return Success(result=report.model_dump(mode="json"))
    plan = task.plan or plan_walk_forward(request, data, sys.maxsize)
    report, signals = walk_forward(request, plan, data, compute, progress)
    return Success(result=report.model_dump(mode="json"), outputs={SIGNALS: [Chunk.of(signals)]})
