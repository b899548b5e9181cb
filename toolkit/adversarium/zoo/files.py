"""Opening a model that a command line names."""

import importlib.util
import inspect
import sys
from pathlib import Path
from typing import Any

from adversarium.core.classifier import Classifier
from adversarium.core.errors import InputError, describe, unknown
from adversarium.core.frameworks import import_keras
from adversarium.zoo import loading


def open_model(spec: str, framework: str = "pytorch", outputs: str | None = None) -> Classifier:
    """The model named by a zoo name, a `.keras` file or "file.py:function"."""
    path = model_file(spec)
    if path is None:
        model: Any = loading.load(spec, framework)
    elif path.suffix == ".keras":
        model = _from_keras(path)
    else:
        model = _from_script(path, spec.rpartition(":")[2])
    if not isinstance(model, Classifier):
        return Classifier(model, outputs=outputs, name=Path(spec).name)
    if outputs is not None:
        raise InputError(f"{spec} is a Classifier already. Pass outputs= where it is built.")
    return model


def model_file(spec: str) -> Path | None:
    """The existing file that `spec` names, or None for a zoo model."""
    if spec in loading.names():
        return None
    script, _, function = spec.rpartition(":")
    path = Path(script if script.endswith(".py") and function else spec).expanduser()
    if spec.rstrip(":").endswith(".py"):
        raise InputError(
            f"model is {spec!r}. Add the function that returns the model, as in "
            f"{spec.rstrip(':')}:build."
        )
    if path.suffix not in (".py", ".keras"):
        forms = "Give a .keras file, or file.py:function for a function that loads the model."
        raise InputError(
            f"Can't load a {path.suffix} file. {forms}"
            if path.suffix
            else f"{unknown('zoo model', spec, loading.names())} {forms}"
        )
    if not path.is_file():
        raise InputError(f"model: there is no file {path}. Check the path.")
    return path


def _from_keras(path: Path) -> Any:
    keras = import_keras()
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except Exception as error:
        raise InputError(
            f"Can't load {path} ({describe(error)}). If it has custom layers, load it in a "
            "function and give file.py:function."
        ) from error


def _from_script(path: Path, name: str) -> Any:
    """Run the script; `name` is a function that builds the model, or else the model itself."""
    spec = importlib.util.spec_from_file_location(f"_adversarium_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.resolve().parent))  # as `python file.py` would, for its own imports
    try:
        spec.loader.exec_module(module)
        if not hasattr(module, name):
            raise unknown(
                f"name in {path}:",
                name,
                [each for each in vars(module) if not each.startswith("_")],
            )
        found = getattr(module, name)
        if inspect.isclass(found):
            raise InputError(
                f"{name} in {path} is a class, which has no trained weights. Name a function that "
                "loads them."
            )
        return found() if _is_builder(found) else found
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"model: running {path} raised {describe(error)}. Fix the script."
        ) from error


def _is_builder(found: Any) -> bool:
    if not inspect.isfunction(inspect.unwrap(getattr(found, "func", found))):
        return False
    try:
        inspect.signature(found).bind()
    except TypeError:  # it takes inputs, so it is the model
        return False
    return True
