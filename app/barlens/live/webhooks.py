"""Events, and their delivery as Standard Webhooks describes it.

An event is stored with the change that it tells of. A worker then sends the watch a courier: a
workflow that delivers its events in order, and that DBOS retries and recovers.
"""

import asyncio
import base64
import hmac
import logging
import secrets
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import orjson
from dbos import DBOS, StepOptions

from barlens.errors import UnavailableError
from barlens.jobs.queue import Workflow
from barlens.live.watch import SECRET_PREFIX
from barlens.store.outbox import Outbox
from barlens.store.transactions import AnyRow
from barlens.store.watches import Event

if TYPE_CHECKING:
    import httpx

# A courier mostly waits, and one watch's dead receiver must not hold up another's.
COURIER = Workflow("deliver_events", "webhooks", at_once=1000)

_TIMEOUT_SECONDS = 10
_KEPT_SECONDS = 3 * 24 * 3600
# The pauses double up to a minute. After the last, a new courier starts over.
_DELIVERY: StepOptions = {
    "name": "deliver",
    "retries_allowed": True,
    "max_attempts": 8,
    "interval_seconds": 1,
    "backoff_rate": 2,
}

log = logging.getLogger(__name__)


class DeliveryError(Exception):
    """DBOS stores and logs it, so it never holds the address."""


def new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def new_event(watch: str, kind: str, data: Mapping[str, Any]) -> Event:
    now = datetime.now(UTC)
    body = {"type": kind, "timestamp": now, "data": {"watch": watch, **data}}
    content = orjson.dumps(body, option=orjson.OPT_UTC_Z)
    return Event(watch, f"msg_{secrets.token_hex(16)}", content, now.timestamp())


def signed_headers(secret: str, event_id: str, body: bytes, now: int) -> dict[str, str]:
    key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    digest = hmac.digest(key, f"{event_id}.{now}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


class Couriers:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox

    async def run(self, courier: str) -> None:
        try:
            await DBOS.run_step_async(_DELIVERY, self._deliver_all, courier)
        except Exception as error:
            log.debug("A courier ran out of attempts: %s", type(error).__name__)
        # While the watch names this courier, it gets no other.
        while True:
            try:
                return await asyncio.to_thread(self._outbox.dismiss, courier)
            except UnavailableError:
                await asyncio.sleep(1)

    async def _deliver_all(self, courier: str) -> None:
        outbox = self._outbox
        while event := await asyncio.to_thread(outbox.next_event, courier):
            if (fault := await self._post(event)) is None:
                await asyncio.to_thread(outbox.note_delivery, event.id)
                continue
            log.warning("The webhook of watch %s did not take %s: %s", event.watch, event.id, fault)
            await asyncio.to_thread(outbox.note_failure, event.id)
            if event.created_at < (oldest := time.time() - _KEPT_SECONDS):
                log.error("Dropping the events of watch %s that are 3 days old", event.watch)
                await asyncio.to_thread(outbox.give_up, event.watch, oldest)
            raise DeliveryError(fault)

    async def _post(self, event: AnyRow) -> str | None:
        """What went wrong, if anything. The reply's body is never read."""
        headers = signed_headers(event.secret, event.id, event.body, int(time.time()))
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                self._client.stream(
                    "POST", event.webhook, content=event.body, headers=headers
                ) as reply,
            ):
                return None if reply.is_success else f"HTTP {reply.status_code}"
        except Exception as error:
            # The messages of httpx, ssl and idna can quote the address.
            return type(error).__name__

    @cached_property
    def _client(self) -> "httpx.AsyncClient":
        # Slow to import, and only a worker with a webhook needs it.
        import httpx

        return httpx.AsyncClient(
            follow_redirects=False,
            timeout=None,
            limits=httpx.Limits(max_connections=None),
            headers={"user-agent": "barlens"},
        )
