"""Running a module's own code on plain arrays."""

from functools import cache
from inspect import isfunction
from itertools import chain
from typing import Any, TypeVar

from torch import nn

_Module = TypeVar("_Module", bound=nn.Module)


def on_arrays(module: _Module) -> _Module:
    """A twin with the module's methods, whose weights are numpy views of the module's own.

    On a small snapshot, torch's cost for each call is most of the work. The twin has none of it,
    and no gradients. Its methods must use only what tensors and arrays share, and our layers.
    """
    twin: Any
    if isinstance(module, nn.ModuleList):
        twin = list(map(on_arrays, module))
    else:
        kind: Any = type(module)
        twin = _plain(kind)()
        weights = chain(module.named_parameters(recurse=False), module.named_buffers(recurse=False))
        vars(twin).update(vars(module))
        vars(twin).update((name, each.detach().numpy()) for name, each in weights)
        vars(twin).update((name, on_arrays(each)) for name, each in module.named_children())
    return twin  # type: ignore[no-any-return]


@cache
def _plain(kind: type) -> type:
    methods = {name: each for name, each in vars(kind).items() if isfunction(each)}
    return type(
        kind.__name__, (), methods | {"__init__": object.__init__, "__call__": methods["forward"]}
    )
