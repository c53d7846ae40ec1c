"""Runs other libraries in their own Python environment, since not all support this one."""

import os
import pickle
import subprocess
import tempfile
from pathlib import Path
from typing import Any

DIRECTORY = Path(__file__).parent
BASELINE_SERVER = DIRECTORY / "baseline.py"
PEER_PYTHON = os.environ.get("PEER_PYTHON", str(DIRECTORY.parents[1] / ".venv-peers/bin/python"))


def call_peer(function_name: str, *arguments: object) -> Any:
    """Call a function of `libraries.py`. Arguments must be Python, NumPy or SciPy values."""
    with tempfile.NamedTemporaryFile() as result_file:  # some libraries print to stdout
        command = [PEER_PYTHON, str(DIRECTORY / "libraries.py"), function_name, result_file.name]
        subprocess.run(command, input=pickle.dumps(arguments), check=True)
        return pickle.load(result_file)
