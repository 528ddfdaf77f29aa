"""Puts the routes together, for an API process and for its bulk processes."""

import asyncio
import gc
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from starlette.routing import BaseRoute
from starlette.types import ASGIApp

from barlens import processes
from barlens.api.bulk import answer_orders
from barlens.api.bulk_pipe import Pipe
from barlens.api.bulk_pool import BulkProcesses
from barlens.api.dashboard import attach_dashboard
from barlens.api.gate import Gate
from barlens.api.openapi import complete_schema
from barlens.api.problems import handle_errors, internal_error
from barlens.api.routes import datasets, jobs, models, operations, predictions, watches
from barlens.api.routing import Shortcut
from barlens.api.services import open_services
from barlens.compute.devices import DeviceChoice
from barlens.errors import BarlensError
from barlens.logs import configure_logging
from barlens.settings import Settings

_NO_TELEMETRY: Any = {"tracing": False, "metrics": False, "logs": False}


def create_app(
    settings: Settings, device: DeviceChoice, has_trainer: bool, stopping: threading.Event
) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        # Requests that wait for their turn to write must never leave a reader without a thread.
        current_default_thread_limiter().total_tokens += settings.max_pending_requests
        main = partial(_run_bulk_process, settings, device)
        with (
            open_services(settings, device, has_trainer, stopping) as services,
            services.models.polling(),
            closing(BulkProcesses(settings, services.models, main)) as bulk,
        ):
            yield {"services": services, "bulk": bulk}

    app: FastAPI = FastAPIOffline(
        title="barlens",
        summary="Trains, stores and serves models of price bars.",
        version=operations.VERSION,
        lifespan=lifespan,
        routes=_routes(),
        redoc_url=None,
        static_url="/static/docs",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        telemetry=_NO_TELEMETRY,
        separate_input_output_schemas=False,
    )
    attach_dashboard(app)
    handle_errors(app)
    complete_schema(app)
    gate = Gate(Shortcut(app, predictions.router), settings)
    if not settings.cors_origins:
        return gate
    return CORSMiddleware(
        gate,
        allow_origins=settings.cors_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["X-Error-Code", "X-Request-Id", "Retry-After", "Location"],
    )


def _routes() -> list[BaseRoute]:
    """One flat list: an included router adds a step to every request."""
    routers = [predictions.router, predictions.features_router, datasets.router]
    routers += [models.router, jobs.router, watches.router, operations.router]
    return [route for router in routers for route in router.routes]


def _run_bulk_process(settings: Settings, device: DeviceChoice, pipe: Pipe) -> None:
    processes.die_with_parent()
    processes.volunteer_for_out_of_memory_kill()
    configure_logging(settings.log_level)
    app = FastAPI(routes=_routes(), telemetry=_NO_TELEMETRY)
    handle_errors(app)
    app.add_exception_handler(Exception, lambda *_: internal_error())
    try:
        with open_services(settings, device, False, threading.Event()) as services:
            gc.freeze()
            asyncio.run(
                answer_orders(pipe, app, {"services": services}, services.models, services.store)
            )
    except BarlensError as error:
        pipe.send(error)
