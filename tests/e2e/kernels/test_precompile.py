"""Kernels are compiled ahead of use, cached across processes, and invalidated by source changes."""

import json
import os
import shutil
import subprocess
import sys

from app.numerics.jit.precompile import load_kernels
from app.numerics.jit.signatures import SIGNATURES_PATH, encode_type, read_signatures
from tests.e2e.kernels.record_signatures import CHECKOUT, GROUPS, collect_signature_lines
from tests.support.processes import Server, wait_until
from tests.support.service import assert_ok

KERNEL_IMPORT = "from app.numerics.jit.kernels import kernel\n"
INNER_MODULE = KERNEL_IMPORT + "@kernel\ndef inner():\n    return {}\n"
OUTER_MODULE = (
    KERNEL_IMPORT
    + "import app.inner as alias\n@kernel\ndef outer():\n    return 10 * alias.inner()\n"
)


def copy_package(directory):
    shutil.copytree(CHECKOUT / "app", directory / "app", ignore=shutil.ignore_patterns("__pyc*"))


def run_python(directory, *arguments):
    """Run with the package and the kernel cache in `directory`, and return the output."""
    variables = {"PYTHONPATH": str(directory), "NUMBA_CACHE_DIR": str(directory / "cache")}
    command = [sys.executable, "-B", *arguments]
    return subprocess.check_output(command, cwd=directory, env=os.environ | variables, text=True)


def test_editing_called_kernel_invalidates_cached_caller(tmp_path):
    copy_package(tmp_path)
    (tmp_path / "app/outer.py").write_text(OUTER_MODULE)

    def get_result_and_cache_hits():
        code = "from app.outer import outer; print(outer(), sum(outer.stats.cache_hits.values()))"
        return run_python(tmp_path, "-c", code).split()

    (tmp_path / "app/inner.py").write_text(INNER_MODULE.format(1))
    assert get_result_and_cache_hits() == ["10", "0"]
    assert get_result_and_cache_hits() == ["10", "1"]
    (tmp_path / "app/inner.py").write_text(INNER_MODULE.format(2))
    assert get_result_and_cache_hits() == ["20", "0"]


def test_cache_command_skips_stale_signatures_and_compiles_the_rest(tmp_path):
    copy_package(tmp_path)
    dot = "app.numerics.jit.kernels:dot"
    signatures = [
        ["app.deleted_module:dot", ["float32 1 C"]],
        ["app.numerics.jit.kernels:deleted_kernel", ["float32 1 C"]],
        [dot, [{"app.numerics.types:DeletedClass": ["int64"]}]],
        [dot, ["float32 1 C", "float32 1 C", "float32 1 C"]],
        [dot, ["int64", "int64"]],
        [dot, ["float32 1 C", "float32 1 C"]],  # the only valid one
    ]
    lines = [json.dumps([["serving"], *signature]) for signature in signatures]
    (tmp_path / SIGNATURES_PATH.relative_to(CHECKOUT)).write_text("\n".join(lines))
    assert "compiling kernels" in run_python(tmp_path, "-m", "app.model.compiling")
    code = (
        "import numpy as np; from app.numerics.jit.kernels import dot; x = np.ones(3, 'f4');"
        "print(dot(x, x), sum(dot.stats.cache_hits.values()))"
    )
    assert run_python(tmp_path, "-c", code).split() == ["3.0", "1"]


def split_by_group(lines):
    """Which groups call a kernel can depend on the data, so a recorded group may be unused."""
    return {
        (group, name, json.dumps(types))
        for groups, name, types in map(json.loads, lines)
        for group in groups
    }


def test_every_kernel_that_training_or_serving_calls_is_precompiled():
    load_kernels("serving", "training")
    recorded = split_by_group(SIGNATURES_PATH.read_text().splitlines())
    unrecorded = split_by_group(collect_signature_lines()) - recorded
    assert not unrecorded, "run `make kernels`"
    for signature in read_signatures("serving", "training"):
        compiled = [[*map(encode_type, types)] for types in signature.kernel.signatures]
        assert signature.argument_types in compiled, "run `make kernels`"


def test_first_start_logs_progress_and_serves_while_compiling(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "empty"))
    with Server(f"sqlite:///{tmp_path}/cimf.db") as server:
        assert f"compiling kernels: 0 of {len(read_signatures(*GROUPS))}" in server.log
        report_count = server.log.count("compiling kernels")
        rating = {"user_id": "u", "item_id": "a", "rating": 4}
        assert_ok(server.client.post("/ratings", json=rating))
        assert assert_ok(server.client.get("/popular"))["items"][0]["item_id"] == "a"
        wait_until(lambda: server.log.count("compiling kernels") > report_count)
        assert server.terminate() == 0
        wait_until(lambda: not server.list_processes())
