"""Runs every code block marked `sh runnable` in the README and the docs.

A page's blocks run in order, in an empty directory, against a server that holds the demo's
data and stands in for 127.0.0.1:8000; `cimf` uses that server's database. Every command must
succeed. A `json` block straight after one shows its output, which must have the fields shown.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from app.demo import populate_store
from tests.support.processes import CIMF, Server, build_environment
from tests.support.service import open_store, train_in_process

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```sh runnable\n(.*?)^```\n(?:\s*^```json\n(.*?)^```)?", re.M | re.S)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if EXAMPLE.search(page.read_text())
]


def assert_has_shape(actual, expected):
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_has_shape(actual[name], value)
    elif isinstance(expected, list) and expected:
        assert_has_shape(actual[0], expected[0])
    else:
        assert type(actual) is type(expected)


@pytest.fixture(scope="module")
def demo_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "cimf.db"
    with open_store(f"sqlite:///{path}") as store:
        populate_store(store)
    assert train_in_process(f"sqlite:///{path}").status == "succeeded"
    return path


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_work(page, demo_database, tmp_path):
    url = f"sqlite:///{tmp_path / 'served.db'}"
    if page.name != "guide.md":  # which starts from nothing
        shutil.copy(demo_database, tmp_path / "served.db")
    (tmp_path / ".curlrc").write_text("fail-with-body\nno-progress-meter\nnoproxy = *\n")
    variables = build_environment(database_url=url) | {"CURL_HOME": str(tmp_path)}
    variables["no_proxy"] = "*"
    variables["PATH"] = f"{CIMF.parent}{os.pathsep}{variables['PATH']}"
    with Server(url) as server:
        for script, expected in EXAMPLE.findall(page.read_text()):
            script = re.sub(r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{server.port}", script)
            command = ["bash", "-euo", "pipefail", "-c", script]
            result = subprocess.run(
                command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=600
            )
            assert result.returncode == 0, script + result.stdout + result.stderr
            if expected:
                assert_has_shape(json.loads(result.stdout), json.loads(expected))
