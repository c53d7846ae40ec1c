"""Array type aliases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]  # float32, unless a comment says otherwise
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
