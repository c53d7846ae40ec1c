"""Values that appear in several configuration files and docs agree."""

import re
import tomllib

import yaml

from app.settings import Settings
from tests.e2e.install.steps import CHECKOUT

SETTINGS = sorted(f"CIMF_{name.upper()}" for name in Settings.model_fields)


def read_file(name):
    return (CHECKOUT / name).read_text()


def test_the_operations_page_lists_exactly_the_settings():
    listed = re.findall(r"^\| `(CIMF_\w+)` \|", read_file("docs/operations.md"), re.MULTILINE)
    assert sorted(listed) == SETTINGS


def test_compose_passes_every_setting_on():
    variables = yaml.safe_load(read_file("docker-compose.yml"))["services"]["cimf"]["environment"]
    passed = [name for name, value in variables.items() if value is None or f"${{{name}:" in value]
    assert sorted(passed) == SETTINGS


def test_the_package_and_the_image_require_the_pinned_python():
    version = read_file(".python-version").strip()
    assert (
        tomllib.loads(read_file("pyproject.toml"))["project"]["requires-python"] == f">={version}"
    )
    assert set(re.findall(r"FROM python:([\d.]+)", read_file("Dockerfile"))) == {version}
