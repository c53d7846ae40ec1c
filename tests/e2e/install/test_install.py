"""The package works when it is installed from a wheel or from git."""

import sys

import pytest

from tests.e2e.install.steps import (
    CHECKOUT,
    get_ratings_file,
    import_serve_and_restart,
    run_checked,
)

pytestmark = pytest.mark.usefixtures("isolated_from_checkout")


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """`install(source)` replaces the package in a new environment, and returns its command."""
    environment = tmp_path_factory.mktemp("environment")
    run_checked(sys.executable, "-m", "venv", environment)

    def install_package(source):
        # No constraints file, so that the bounds in pyproject.toml are tested as users meet them.
        run_checked(environment / "bin/pip", "uninstall", "--quiet", "--yes", "cimf")
        run_checked(environment / "bin/pip", "install", "--quiet", source)
        return environment / "bin/cimf"

    return install_package


def test_the_wheel_imports_trains_serves_and_restarts(install, tmp_path):
    run_checked(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", CHECKOUT)
    cimf = install(next((tmp_path / "dist").glob("*.whl")))
    # A user's project may have a package of the same name.
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__init__.py").write_text("raise SystemExit('the wrong app')")
    file = get_ratings_file(tmp_path)
    import_serve_and_restart(file, "sqlite:///cimf.db", program=cimf, cwd=tmp_path)


def test_it_installs_from_git(install, tmp_path):
    cimf = install(f"git+{CHECKOUT.as_uri()}")
    run_checked(cimf, "import", get_ratings_file(tmp_path), cwd=tmp_path)
    assert (tmp_path / "cimf.db").exists()
