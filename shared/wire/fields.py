"""The types of messages' fields."""

from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, InstanceOf


def require_tensor(dtype: str, rank: int) -> AfterValidator:
    def validate_array(array: Any) -> Any:
        if array.dtype != dtype or array.ndim != rank:
            raise ValueError(f"expected a {dtype} tensor of rank {rank}")
        return array

    return AfterValidator(validate_array)


WireArray = InstanceOf[np.ndarray]


def _validate_frames(array: Any) -> Any:
    is_sample = array.dtype == "float32" and array.ndim > 1
    if not is_sample and (array.dtype.name, array.ndim) not in (("uint16", 2), ("uint8", 4)):
        raise ValueError(
            "expected uint16 tokens of rank 2, uint8 tiles of rank 4, or float32 samples of rank 2 "
            "or more"
        )
    return array


Frames = Annotated[WireArray, AfterValidator(_validate_frames)]
"""[batch, length, ...] what an encoder takes."""
Signal = Annotated[WireArray, require_tensor("complex64", 3)]
"""[batch, antennas, symbols]"""
Gain = Annotated[WireArray, require_tensor("complex64", 3)]
"""[batch, n, antennas], where n is 1 if one value holds for the whole frame."""
Covariance = Annotated[WireArray, require_tensor("complex128", 4)]
"""[batch, n, antennas, antennas]"""
Header = Annotated[WireArray, require_tensor("int64", 1)] | None
"""[batch] side information, which a control channel tells every receiver."""
SharedKey = Annotated[WireArray, require_tensor("float32", 2)]
"""[batch, key size], uniform in [0, 1)."""
Text = Annotated[str, Field(max_length=2000)]


class Fields(BaseModel):
    """The base of strictly validated, immutable wire structures."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)
