"""Runs a module of this package in a child process."""

import os
import subprocess
import sys
from pathlib import Path


def launch_module(
    module: str, *arguments: str, stdout: int | None = None
) -> subprocess.Popen[bytes]:
    """Start `python -m module`. Its stdin is an unbuffered pipe that closes with this process."""
    # -P stops a directory named `app` in the working directory from shadowing this package.
    path = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=stdout,
        bufsize=0,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path)},
    )
