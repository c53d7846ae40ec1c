"""cimf beside its peers, measured in turn in one run."""

import sys
from pathlib import Path

# The Python client is a separate package, which the service's environment does not install.
sys.path.append(str(Path(__file__).parents[1] / "clients/python/src"))
