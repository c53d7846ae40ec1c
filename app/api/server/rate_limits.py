"""Rate limits on guest tokens and on token writes. Each worker counts separately."""

import logging
import math
import time
from collections import OrderedDict
from functools import cache
from ipaddress import ip_network

from starlette.types import Scope

from app.api.problems import Problem
from app.api.server.token_signer import Claims
from app.settings import Settings

WINDOW_SECONDS = 60
MAX_TRACKED_KEYS = 50_000  # per limiter; the least recently used key is evicted
# The guests of one address share this many users' limits, so more tokens allow no more writes.
GUEST_LIMITS_PER_ADDRESS = 10

log = logging.getLogger(__name__)


class RateLimiter:
    """A token bucket for each key, stored as the time at which it will be full again."""

    def __init__(self, limit_per_minute: int, description: str) -> None:
        self._limit, self._description = limit_per_minute, description
        self._full_times: OrderedDict[str, float] = OrderedDict()

    def consume_quota(self, key: str, cost: int = 1) -> None:
        """Raise a 429 problem, and consume nothing, if `key` has less than `cost` left."""
        now = time.monotonic()
        backlog_seconds = max(self._full_times.get(key, now) - now, 0)
        backlog_seconds += WINDOW_SECONDS * min(cost / self._limit, 1)
        if (wait_seconds := math.ceil(backlog_seconds - WINDOW_SECONDS)) > 0:
            detail = f"over the limit of {self._limit:,} {self._description} per minute"
            raise Problem(429, detail, headers={"Retry-After": str(wait_seconds)})
        self._full_times[key] = now + backlog_seconds
        self._full_times.move_to_end(key)
        if len(self._full_times) > MAX_TRACKED_KEYS:
            self._full_times.popitem(last=False)


class RateLimits:
    """Use it only on the event loop."""

    def __init__(self, settings: Settings) -> None:
        write_limit = settings.token_writes_per_minute
        self._trusts_proxies = bool(settings.trusted_proxies)
        self._guests = RateLimiter(settings.guest_tokens_per_minute, "new guests for an address")
        self._user_writes = RateLimiter(write_limit, "records for a user")
        self._address_writes = RateLimiter(
            GUEST_LIMITS_PER_ADDRESS * write_limit, "records for the guests of an address"
        )

    def consume_guest_quota(self, scope: Scope) -> None:
        if not self._trusts_proxies and b"x-forwarded-for" in dict(scope["headers"]):
            _log_untrusted_proxy()
        self._guests.consume_quota(get_client_network(scope))

    def consume_write_quota(self, claims: Claims, client_network: str, record_count: int) -> None:
        self._user_writes.consume_quota(claims.user_id, record_count)
        if claims.is_guest:
            self._address_writes.consume_quota(client_network, record_count)


def get_client_network(scope: Scope) -> str:
    """Return the client's IPv4 address, or its IPv6 /64 network, which one subscriber controls."""
    address: str = (scope.get("client") or [""])[0].removeprefix("::ffff:")
    try:
        return str(ip_network((address, 64), strict=False)) if ":" in address else address
    except ValueError:  # a proxy forwarded something other than an address
        return ""


@cache
def _log_untrusted_proxy() -> None:
    log.warning(
        "X-Forwarded-For is ignored, so a proxy's clients share one rate limit; "
        "set CIMF_TRUSTED_PROXIES to the proxy's address"
    )
