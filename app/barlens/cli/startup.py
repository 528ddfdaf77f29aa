"""What a service or a worker does once, before any of its processes start."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import typer

from barlens.compute.devices import DeviceChoice, choose_device
from barlens.jobs.schema import migrate
from barlens.settings import Settings
from barlens.store.database import Store


def prepare(settings: Settings) -> DeviceChoice:
    """Migrates the database while a child process tests the device, and prints both."""
    with ThreadPoolExecutor(1) as background, closing(Store(settings.database_url)) as store:
        choosing = background.submit(choose_device, settings.backend, settings.device)
        migrate(store)
        choice = choosing.result()
    typer.echo(f"Database: {store.display_url}")
    compute = f"OpenCL on {choice.device}" if choice.device else f"NumPy. {choice.reason}"
    typer.echo(f"Compute:  {compute}")
    return choice
