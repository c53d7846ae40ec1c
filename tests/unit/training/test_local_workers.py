"""The workers of a run that has no Dask cluster."""

import io
import os
import threading
import time

from app.training.scheduler.cluster import open_workers


def test_thread_count_follows_cpu_quota(monkeypatch):
    """Simulates the cgroup v2 files of a container that is limited to half a core."""
    quota_path, exists, real_open = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr("os.path.exists", lambda path: path == quota_path or exists(path))
    monkeypatch.setattr(
        "builtins.open",
        lambda path, *args, **kwargs: (
            io.StringIO("50000 100000") if path == quota_path else real_open(path, *args, **kwargs)
        ),
    )

    def get_thread_id(_):
        time.sleep(0.02)
        return threading.get_ident()

    with open_workers(None, None) as workers:
        assert len(set(workers.map(get_thread_id, range(8)))) == 1
