"""What planning needs to know of a class.

A run directory keeps this for the user's classes, so that it can be planned without their code.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ..statistics.metric import Metric

ImportedFile = Annotated[str, Field(pattern=r"^[0-9a-f]{16}\.(json|model|tokenizer|safetensors)$")]


class PluginCapabilities(BaseModel, frozen=True):
    """The declared and measured properties of a plug-in class."""

    digest: str = ""
    """Of the source code; empty for a built-in class."""

    # Of a system.
    offers: tuple[str, ...] = ()
    key_size: int = 0
    key_per_frame: bool = True
    key_source: Literal["shared", "csi"] = "shared"
    knows_text: bool = False
    interactive: bool = False
    header_bits: int = 0
    standard_attacks: tuple[str, ...] = ()
    is_entangled: bool = False
    """Probing found no block of symbols for each token."""
    frame_tokens: int = 0
    """If neither the frames' size nor Bob depends on a length: the tokens that frames pad to."""
    amplitude: float = 1.0
    weights: ImportedFile | None = None
    vocabulary: ImportedFile | None = None
    """Both name files in the run's `imported` directory."""

    # Of an attack.
    knows: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    start: Literal["eve", "bob"] = "bob"

    # Of a modality.
    metrics: tuple[Metric, ...] = ()
    unit: str = ""
    columns: tuple[str, ...] = ()
    """Of the results, besides those of the metrics and the attributes."""
    attributes: dict[str, tuple[str, ...]] = {}
    """Each private attribute's classes. They are known only once the data are prepared."""
    is_measured: bool = False
    """The data have been prepared."""

    @property
    def attribute_columns(self) -> list[str]:
        """The name of each attribute's balanced accuracy in the results."""
        return [f"{name}_accuracy" for name in self.attributes]
