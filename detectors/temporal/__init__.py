"""The bridge to torch_geometric_temporal, which is the optional extra ``temporal``."""

import warnings
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from detectors.errors import InvalidOptionError

CELLS: dict[str, Callable[[ModuleType, int], Any]] = {
    "gconvgru": lambda layers, width: layers.GConvGRU(width, width, K=2),
    "tgcn": lambda layers, width: layers.TGCN(width, width),
    "dcrnn": lambda layers, width: layers.DCRNN(width, width, K=2),
    "gclstm": lambda layers, width: layers.GCLSTM(width, width, K=2),
    "evolvegcn-o": lambda layers, width: layers.EvolveGCNO(width),
    "evolvegcn-h": lambda layers, width: layers.EvolveGCNH(width, width),
}
"""How each named cell is built from the package. Each reaches a node's neighbours."""


def package() -> ModuleType:
    """Import it, or say how to get it."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*torch.jit.script")  # not ours to mend
            return import_module("torch_geometric_temporal")
    except (ImportError, OSError) as error:  # the second, if it was compiled for another torch
        raise InvalidOptionError(
            f"this needs torch_geometric_temporal, which cannot be imported ({error}). In "
            "oddedge's folder, run `make temporal`, or else `pip install --no-build-isolation "
            "torch-scatter torch-sparse` and then `pip install '.[temporal]'`"
        ) from None
