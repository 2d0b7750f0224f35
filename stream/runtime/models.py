"""The model file: one graph's whole state, with the settings that it was learned under."""

from pathlib import Path

from detectors.pipeline import Pipeline
from stream.checkpoint import files
from stream.checkpoint.binding import difference, model_settings
from stream.errors import DamagedError, InputError, SettingsError
from stream.settings import Settings


def save(pipeline: Pipeline, settings: Settings, path: Path) -> None:
    """Write a model. It holds node ids, so only its owner may read it."""
    path.touch(mode=0o600)
    with path.open("wb") as file:
        files.write(file, pipeline.state_views(), {"settings": model_settings(settings)})


def restore(pipeline: Pipeline, settings: Settings, path: str) -> None:
    """Put a new pipeline in the state that a model holds. One graph's checkpoint will do too."""
    try:
        with Path(path).open("rb") as file:
            state, about = files.read(file, path)
    except FileNotFoundError:
        raise InputError(f"there is no model file {path}") from None
    except OSError as error:
        raise InputError(f"cannot read the model file {path}: {error.strerror}") from None
    except DamagedError as error:
        raise InputError(f"{error}; make it again with `oddedge train`") from None
    if changed := difference(about["settings"], model_settings(settings)):
        raise SettingsError(f"{path} was trained with {changed}")
    try:
        pipeline.load_state_dict(state)
    except KeyError:
        raise InputError(f"{path} is not the state of one graph, as --model must be") from None
