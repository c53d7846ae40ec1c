"""The kernel cache's fingerprint changes with exactly the files that a module can reach."""

import pytest

from app.numerics.jit.fingerprint import compute_fingerprint

MODULES = {
    "__init__.py": "",
    "pkg/__init__.py": "",
    "pkg/other.py": "",
    "pkg/target.py": "",
    "pkg/indirect.py": "from app.pkg.target import VALUE",
    "pkg/cyclic.py": "from . import source, target",
    "facade/__init__.py": "from ..pkg.target import VALUE",
    "facade/child.py": "",
}


@pytest.fixture
def is_dependency(tmp_path):
    """Return whether editing a file changes the fingerprint of `pkg/source.py`."""

    def compute_in_new_tree(name, modules):
        package = tmp_path / name / "app"  # a new path, since results are cached by path
        for path, code in modules.items():
            (package / path).parent.mkdir(parents=True, exist_ok=True)
            (package / path).write_text(code)
        return compute_fingerprint(package / "pkg/source.py", package)

    def is_changed_by_edit(source_code, edited_path):
        before = MODULES | {"pkg/source.py": source_code}
        after = before | {edited_path: before[edited_path] + "\nVALUE = 2"}
        return compute_in_new_tree("before", before) != compute_in_new_tree("after", after)

    return is_changed_by_edit


@pytest.mark.parametrize(
    "statement",
    [
        "import app.pkg.target",
        "import os, app.pkg.target as alias",
        "from app.pkg.target import VALUE",
        "from app.pkg.target import *",
        "from app.pkg import other as alias, target as second_alias",
        "from app.pkg import (\n    other,  # a comment (in parentheses)\n    target,\n)",
        "from app.pkg \\\n    import target",
        "import os; from app.pkg import target",
        "from . import target",
        "from .target import VALUE",
        "from ..pkg.target import VALUE",
        "lazy import app.pkg.target as alias",
        "lazy from app.pkg.target import VALUE",
        "lazy from . import target",
        "if False:\n    pass\nelse:\n    from app.pkg import target",
        "try:\n    pass\nexcept ImportError:\n    import app.pkg.target",
        "try:\n    pass\nfinally:\n    import app.pkg.target",
        "match 1:\n    case 1:\n        import app.pkg.target",
        "class Outer:\n    def method(self):\n        from app.pkg import target",
        "def first():\n    pass\nimport app.pkg.target\ndef second():\n    pass",
        'import app.pkg.target\nTEXT = """\ndef inside_a_string():\n"""',
        "from app.pkg.indirect import VALUE",
        "from app.pkg import cyclic",
        "from app.facade import VALUE",
        "import app.facade.child",
    ],
)
def test_fingerprint_follows_import(is_dependency, statement):
    assert is_dependency(statement, "pkg/target.py")


@pytest.mark.parametrize("path", ["pkg/source.py", "pkg/__init__.py", "__init__.py"])
def test_fingerprint_covers_source_and_parent_packages(is_dependency, path):
    assert is_dependency("import app.pkg.target", path)


@pytest.mark.parametrize(
    "statement",
    [
        "from app.pkg import other",
        "import pkg.target, target",
        "# import app.pkg.target",
        '"""\nfrom app.pkg import target\n"""',
    ],
)
def test_fingerprint_ignores_file_that_is_not_imported(is_dependency, statement):
    assert not is_dependency(statement, "pkg/target.py")
