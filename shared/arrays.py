"""Names for the arrays that pass between modules. Docstrings give shapes and dtypes."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Arrays = dict[str, Array]
