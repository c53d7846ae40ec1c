"""Load shedding: limits the requests in flight in a worker, and the bytes that they buffer."""

from app.api.problems import make_overload_problem
from app.settings import Settings

MAX_CONCURRENT_FULL_BODIES = 4


class Capacity:
    """A worker's free request slots and buffer bytes. Use it only on the event loop."""

    def __init__(self, settings: Settings) -> None:
        self.free_requests = settings.max_pending_requests
        self.free_bytes = MAX_CONCURRENT_FULL_BODIES * settings.max_body_bytes
        # Small bodies are exempt, so that a few large ones cannot block every request.
        self.max_exempt_bytes = settings.max_body_bytes // 1024


class Reservation:
    """One request's share of the capacity, released when its `with` block ends."""

    def __init__(self, capacity: Capacity, *, reserved: bool) -> None:
        if capacity.free_requests <= 0 and not reserved:
            raise make_overload_problem()
        self._capacity, self._bytes = capacity, 0

    def __enter__(self) -> Reservation:
        self._capacity.free_requests -= 1
        return self

    def __exit__(self, *_: object) -> None:
        self._capacity.free_requests += 1
        self._capacity.free_bytes += self._bytes

    def reserve_bytes(self, size: int) -> None:
        """Grow the reservation to `size` bytes in total, or raise a 503 problem."""
        extra_bytes = size - self._bytes
        if extra_bytes > 0 and size > self._capacity.max_exempt_bytes:
            if extra_bytes > self._capacity.free_bytes:
                raise make_overload_problem()
            self._capacity.free_bytes -= extra_bytes
            self._bytes = size
