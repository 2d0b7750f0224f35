"""The model file: a pipeline's whole state as safetensors, with what it was trained under."""

import hashlib
import json
from pathlib import Path

import safetensors
import safetensors.numpy

from detectors.pipeline import Pipeline
from detectors.state import State
from stream.errors import InputError, SettingsError
from stream.settings import Settings, flag

FORMAT = 1

_BINDING = ("detector", "snapshot_events", "snapshot_s", "seed", "bipartite", "undirected")


def save(pipeline: Pipeline, settings: Settings, path: Path) -> None:
    """Write a model. It holds node ids, so only its owner may read it."""
    state = pipeline.state_dict()
    about = {
        "format": FORMAT,
        "model_version": pipeline.model_version,
        "settings": _binding(settings),
        "checksum": _checksum(state),
    }
    path.touch(mode=0o600)
    path.write_bytes(safetensors.numpy.save(state, {"oddedge": json.dumps(about)}))


def restore(pipeline: Pipeline, settings: Settings, path: str) -> None:
    """Put a new pipeline in the state that a model holds."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = json.loads((file.metadata() or {})["oddedge"])
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError:
        raise InputError(f"there is no model file {path}") from None
    except (OSError, safetensors.SafetensorError, KeyError, ValueError):
        raise InputError(f"{path} is not a whole model from `oddedge train`") from None
    if about["format"] > FORMAT:
        raise InputError(f"{path} is from a later oddedge, in format {about['format']}; upgrade")
    if about["checksum"] != _checksum(state):
        raise InputError(f"{path} is damaged; train it again")
    for name, ours in _binding(settings).items():
        if (theirs := about["settings"][name]) != ours:
            raise SettingsError(
                f"{path} was trained with {flag(name)} as {theirs}, but it is now {ours}"
            )
    if about["model_version"] != pipeline.model_version:
        raise InputError(
            f"{path} was trained from other weights than this oddedge's; train it again"
        )
    pipeline.load_state_dict(state)


def _binding(settings: Settings) -> dict[str, object]:
    """The settings that give the stored state its meaning."""
    types = {
        name: "set" if getattr(settings, name) else "unset" for name in ("src_type", "dst_type")
    }
    return {name: getattr(settings, name) for name in _BINDING} | types


def _checksum(state: State) -> str:
    digest = hashlib.sha256()
    for name in sorted(state):
        digest.update(name.encode() + state[name].tobytes())
    return digest.hexdigest()
