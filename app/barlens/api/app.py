"""Puts the routes together."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from barlens.api.dashboard import attach_dashboard
from barlens.api.gate import Gate
from barlens.api.openapi import complete_schema
from barlens.api.problems import handle_errors
from barlens.api.routes import datasets, jobs, models, operations, predictions
from barlens.api.services import open_services
from barlens.compute.devices import DeviceChoice
from barlens.settings import Settings


def create_app(
    settings: Settings, device: DeviceChoice, has_trainer: bool, stopping: threading.Event
) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        with open_services(settings, device, has_trainer, stopping) as services:
            yield {"services": services}

    routers = [predictions.router, predictions.features_router, datasets.router]
    routers += [models.router, jobs.router, operations.router]
    app: FastAPI = FastAPIOffline(
        title="barlens",
        summary="Trains, stores and serves models of price bars.",
        version=operations.VERSION,
        lifespan=lifespan,
        # One flat list, predictions first: an included router adds a step to every request.
        routes=[route for router in routers for route in router.routes],
        redoc_url=None,
        static_url="/static/docs",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        separate_input_output_schemas=False,
    )
    attach_dashboard(app)
    handle_errors(app)
    app.add_middleware(Gate, settings=settings)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["X-Error-Code", "X-Request-Id", "Retry-After", "Location"],
        )
    complete_schema(app)
    return app
