"""The `barlens` command. Each subcommand imports what it needs, so that --help is instant."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError

from barlens.errors import BarlensError
from barlens.logs import configure_logging
from barlens.settings import Settings

if TYPE_CHECKING:
    from barlens.compute.devices import DeviceChoice

app = typer.Typer(
    help="Train, store and serve models of price bars. Settings are BARLENS_… variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="Beyond loopback, it needs a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="API processes.")] = 1,
    trainer: Annotated[bool, typer.Option(help="Start a training worker beside the API.")] = True,
    demo: Annotated[bool, typer.Option(help="Add synthetic bars and their models, once.")] = False,
) -> None:
    """Migrate the database, then run the API and one training worker."""
    with _command() as settings, _metrics_folder():
        from barlens.cli.serve import run_service

        run_service(settings, host, port, workers, trainer, demo)


@app.command()
def worker() -> None:
    """Run queued jobs. Start as many as you like, on any machine."""
    with _command() as settings:
        from barlens.jobs.worker import run_worker
        from barlens.live.duties import WatchDuties

        run_worker(settings, prepare(settings), WatchDuties)


@app.command()
def migrate() -> None:
    """Bring the database up to date. `serve` and `worker` do this themselves."""
    with _command() as settings:
        from barlens.jobs import queue
        from barlens.store.database import Store

        with closing(Store(settings.database_url)) as store:
            queue.migrate(store)
            typer.echo(f"{store.display_url} is up to date.")


@app.command()
def devices() -> None:
    """Test every OpenCL device, best first, and say which one would be used."""
    with _command() as settings:
        from barlens.compute.devices import choose_device, run_self_tests

        for test in run_self_tests():
            typer.echo(f"{test.device}: {f'failed: {test.fault}' if test.fault else 'passed'}")
        choice = choose_device(settings.backend, settings.device)
        typer.echo(f"Using {choice.device}." if choice.device else f"Using NumPy. {choice.reason}")


def prepare(settings: Settings) -> "DeviceChoice":
    """Migrates the database while a child process tests the device, and prints both."""
    from barlens.compute.devices import choose_device
    from barlens.jobs import queue
    from barlens.store.database import Store

    with ThreadPoolExecutor(1) as background, closing(Store(settings.database_url)) as store:
        choosing = background.submit(choose_device, settings.backend, settings.device)
        queue.migrate(store)
        choice = choosing.result()
    typer.echo(f"Database: {store.display_url}")
    compute = f"OpenCL on {choice.device}" if choice.device else f"NumPy. {choice.reason}"
    typer.echo(f"Compute:  {compute}")
    return choice


@contextmanager
def _command() -> Iterator[Settings]:
    """Gives the settings, and ends on a known error with its cause and no traceback."""
    try:
        settings = _read_settings()
        configure_logging(settings.log_level)
        yield settings
    except BarlensError as error:
        typer.echo(f"barlens: {error.detail}", err=True)
        raise typer.Exit(1) from None


@contextmanager
def _metrics_folder() -> Iterator[None]:
    """Where prometheus_client, if imported after this, adds up the series of all processes.

    It never closes its files, and Windows deletes no open file. So there each start removes what
    earlier ones left, and a file that is held open marks the folders that are in use.
    """
    prefix, marker = "barlens-metrics-", "in-use"
    if sys.platform == "win32":
        for left in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
            with suppress(OSError):
                (left / marker).unlink(missing_ok=True)
                shutil.rmtree(left)
    folder = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix=prefix)
    try:
        with Path(folder, marker).open("w"):
            yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        # Without the values, which can be secrets.
        faults = (f"BARLENS_{str(f['loc'][0]).upper()}: {f['msg']}." for f in error.errors())
        raise BarlensError("bad_setting", " ".join(faults)) from None
