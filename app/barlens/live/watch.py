"""A watch as users ask for it and read it."""

import base64
from datetime import datetime
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from barlens.errors import NotFoundError
from barlens.models.report.schema import Report
from barlens.models.report.signals import Signal
from barlens.schema import ModelRef, Name, Schema
from barlens.store.transactions import AnyRow
from barlens.store.watches import WatchView

Promotion = Literal["unless_worse", "always", "never"]
AlarmCode = Literal["stale", "unfamiliar", "decay", "drawdown", "retraining_failed"]
StepEvent = Literal["retraining", "promoted", "turned_down", "failed", "activated"]

SECRET_PREFIX = "whsec_"


def _web_address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give an address that starts with http:// or https://")
    if " " in text or not text.isprintable():
        raise ValueError("an address holds no spaces or line ends")
    return text


def _signing_secret(text: str) -> str:
    key = base64.b64decode(text.removeprefix(SECRET_PREFIX), validate=True)
    if not (text.startswith(SECRET_PREFIX) and 24 <= len(key) <= 64):
        raise ValueError(f"give {SECRET_PREFIX} and then 24 to 64 random bytes in base64")
    return text


class WatchRequest(Schema):
    model: ModelRef
    """`name` follows the active version, and `name@3` stays on one."""
    dataset: Name
    retrain_every: int | None = Field(None, ge=1, le=1_000_000_000)
    """Trains a challenger after every so many new bars."""
    promote: Promotion = "unless_worse"
    """Whether a challenger becomes the active version at the next retraining."""
    webhook: Annotated[str, Field(max_length=2000), AfterValidator(_web_address)] | None = None
    """Gets signals, promotions and alarms. Only the full key sees it."""
    webhook_secret: Annotated[str, AfterValidator(_signing_secret)] | None = None
    """Signs what the webhook gets. Default: the watch's present one, or a new random one."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.retrain_every and "@" in self.model:
            raise ValueError("`retrain_every` needs the `model` by its name, without a version")
        if self.webhook_secret and not self.webhook:
            raise ValueError("`webhook_secret` needs a `webhook`")
        return self


class Alarm(Schema):
    code: AlarmCode
    since: datetime
    detail: str


class Step(Schema):
    """Something that happened to a watch's versions."""

    event: StepEvent
    version: int | None
    time: str
    """The newest bar at that point."""
    at: datetime
    reason: str


class WatchSummary(Schema):
    name: str
    model: str
    dataset: str
    retrain_every: int | None
    promote: Promotion
    webhook: str | None
    """Null to the read key, like `webhook_secret`."""
    webhook_secret: str | None
    created_at: datetime
    bars: int
    """How many the journal holds."""
    version: int
    """The version that will forecast the next bar."""
    challenger: int | None
    """The inactive version that the next retraining will promote or turn down."""
    alarms: list[Alarm]

    def without_secrets(self) -> Self:
        return self.model_copy(update={"webhook": None, "webhook_secret": None})


class Watch(WatchSummary):
    job: str | None
    """The retraining that is under way."""
    report: Report | None
    """Scores the journal's forecasts. Null until the outcome of one is known."""
    history: list[Step]
    """Oldest first."""


class JournalEntry(Schema):
    time: str
    version: int
    buy: float | None
    """Null, with a `doubt`, where the model could not forecast the bar."""
    sell: float | None
    signal: Signal
    late: bool
    """A newer bar came with it or before it, so its forecast is scored but never traded."""
    buy_label: int | None
    sell_label: int | None
    net_bps: float | None
    """What the trade made, if this signal opened one and it has ended."""
    unfamiliar: bool
    doubt: str | None


class WatchSignal(Schema):
    """What /probability said of the newest bar when it arrived, with all of its fields."""

    model_config = ConfigDict(extra="allow")

    watch: str
    model: str
    version: int
    time: str
    buy: float | None
    sell: float | None
    signal: Signal
    proven: bool
    doubt: str | None
    alarms: list[AlarmCode]


def watch_named(view: WatchView, name: str) -> AnyRow:
    if (row := view.get(name)) is None:
        raise NotFoundError(
            "watch_not_found", f"There is no watch '{name}'. GET /watches lists the watches."
        )
    return row
