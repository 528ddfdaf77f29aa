"""Other servers that answer the same softmax with scikit-learn."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

import httpx
import numpy as np

from tests.support.databases import free_port
from tests.support.processes import Process, wait_for

_HERE = Path(__file__).parent


@contextmanager
def plain_fastapi(model: dict[str, np.ndarray]) -> Iterator[str]:
    port = free_port()
    with _folder_with(model) as folder:
        command = [sys.executable, "-m", "uvicorn", "plain_fastapi:app", f"--port={port}"]
        yield from _running([*command, "--no-access-log"], folder, port, "/softmax")


@contextmanager
def mlserver(model: dict[str, np.ndarray]) -> Iterator[str]:
    """In an environment of its own, since it needs an older FastAPI."""
    port = free_port()
    # Inference in the server's own process is its quickest setting for one vector.
    settings = {"host": "127.0.0.1", "http_port": port, "parallel_workers": 0, "debug": False}
    settings |= {"grpc_port": free_port(), "metrics_port": free_port(), "gzip_enabled": False}
    runtime = {"name": "softmax", "implementation": "mlserver_runtime.Softmax"}
    with _folder_with(model) as folder:
        (folder / "settings.json").write_text(json.dumps(settings))
        (folder / "model-settings.json").write_text(json.dumps(runtime))
        uv, environment = os.environ.get("UV", "uv"), folder / "venv"
        subprocess.run([uv, "venv", "-q", "-p", sys.executable, environment], check=True)
        packages = ["mlserver", "scikit-learn", "httptools"]
        subprocess.run([uv, "pip", "install", "-q", "-p", environment, *packages], check=True)
        command = [environment / "bin/mlserver", "start", folder]
        yield from _running(command, folder, port, "/v2/models/softmax/infer")


@contextmanager
def _folder_with(model: dict[str, np.ndarray]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="barlens-peer-") as folder:
        np.savez(f"{folder}/model.npz", **model)
        yield Path(folder)


def _running(command: list, folder: Path, port: int, path: str) -> Iterator[str]:
    url = f"http://127.0.0.1:{port}{path}"
    # One thread, since a pool of them costs more than one vector's work.
    variables = [f"PYTHONPATH={_HERE}", f"PEER_MODEL={folder}/model.npz", "OMP_NUM_THREADS=1"]
    process = Process(["env", "-C", folder, *variables, *command], folder / "log")

    def is_listening() -> bool:
        with suppress(httpx.ConnectError):
            return httpx.post(url, trust_env=False).status_code == 422
        return False

    try:
        wait_for(is_listening, f"{url} to answer")
        yield url
    finally:
        with redirect_stdout(None):
            process.close()
