"""What the Docker files promise, as far as it can be checked without an engine."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
import typer
import yaml

from barlens.cli import app
from barlens.cli.serve import _SHUTDOWN_SECONDS
from barlens.settings import Settings, is_loopback
from barlens.store.database import parse_url

CHECKOUT = Path(__file__).parents[2]
DOCKERFILE = (CHECKOUT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((CHECKOUT / "docker-compose.yml").read_text())["services"]
BUILT_HERE = [name for name, service in SERVICES.items() if "build" in service]


def with_defaults(text):
    return re.sub(r"\$\{\w+:-(.*?)\}", r"\1", text)


def last_instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def parsed_options(command):
    """Raises on a subcommand, an option or a value that the CLI would refuse."""
    name, *arguments = map(with_defaults, command)
    subcommand = typer.main.get_command(app).commands[name]
    with closing(subcommand.make_context(name, arguments)) as context:
        return context.params


def test_only_the_api_is_published_and_only_on_loopback():
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["api"]
    assert not any("network_mode" in service for service in SERVICES.values())
    (mapping,) = SERVICES["api"]["ports"]
    host, _, container_port = with_defaults(mapping).split(":")
    assert is_loopback(host)
    assert int(container_port) == parsed_options(SERVICES["api"]["command"])["port"]


def test_every_secret_is_required_and_has_no_default():
    secrets = {
        name: value
        for service in SERVICES.values()
        for name, value in service["environment"].items()
        if name.endswith(("PASSWORD", "KEY"))
    }
    assert secrets.keys() == {"POSTGRES_PASSWORD", "PGPASSWORD", "BARLENS_API_KEY"}
    example = (CHECKOUT / ".env.example").read_text().splitlines()
    for value in secrets.values():
        required = re.fullmatch(r"\$\{(\w+):\?.+\}", value)
        assert required, value
        assert f"{required[1]}=" in example


@pytest.mark.parametrize("name", BUILT_HERE)
def test_a_service_reaches_postgres_with_the_password_outside_the_url(name):
    ours, theirs = SERVICES[name]["environment"], SERVICES["postgres"]["environment"]
    url = parse_url(ours["BARLENS_DATABASE_URL"])
    assert (url.host, url.password) == ("postgres", None)
    assert url.username == theirs["POSTGRES_USER"]
    assert url.database == theirs["POSTGRES_DB"]
    assert ours["PGPASSWORD"] == theirs["POSTGRES_PASSWORD"]


@pytest.mark.parametrize("file", ["Dockerfile", "docker-compose.yml", ".env.example"])
def test_every_setting_that_is_named_exists(file):
    # A misspelt one would be ignored without a word.
    named = set(re.findall(r"BARLENS_([A-Z_]+)", (CHECKOUT / file).read_text()))
    assert named
    assert named <= {field.upper() for field in Settings.model_fields}


@pytest.mark.parametrize("name", BUILT_HERE)
def test_a_service_has_a_valid_command_and_time_to_stop(name):
    service = SERVICES[name]
    assert not parsed_options(service["command"]).get("trainer")
    assert int(service["stop_grace_period"].removesuffix("s")) > _SHUTDOWN_SECONDS


def test_the_image_listens_where_docker_and_its_health_check_can_reach_it():
    for command in (json.loads(last_instruction("CMD")), SERVICES["api"]["command"]):
        options = parsed_options(command)
        assert options["host"] == "0.0.0.0"
        assert f"HTTPConnection('127.0.0.1', {options['port']})" in DOCKERFILE


def test_the_image_runs_as_a_numbered_user_other_than_root():
    assert int(last_instruction("USER").partition(":")[0]) > 0
