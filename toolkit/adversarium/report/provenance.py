"""What a reader needs to trace a report: its date, its inputs' hashes, and its command."""

import datetime
import hashlib
import json
import os
import platform
import shlex
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from adversarium.core.bound_model import BoundModel
from adversarium.core.runtime.reads import fingerprint
from adversarium.io.dependencies import files_behind
from adversarium.report.inputs.load import DEFAULT_MODEL, is_url
from adversarium.report.settings import SOURCES, Settings
from adversarium.zoo import hub, loading

_PACKAGES = (
    *("torch", "tensorflow", "keras", "onnxruntime", "numpy", "scipy", "sklearn"),
    *("pandas", "xgboost", "lightgbm", "transformers"),
)
_OPTIONS = (
    *("model", "members", "non_members", "predictions", "label", "effort", "train", "title"),
    "device",
)
_MOST_LISTED_FILES, _MOST_HASHED_BYTES = 6, 2**32


@dataclass(frozen=True)
class Provenance:
    """`hashes` has the `role`, the `name` and the `sha256` of each input that could be hashed."""

    date: str
    hashes: list[dict[str, str]]
    versions: dict[str, str]
    command: str
    device: str | None


def provenance(settings: Settings, model: BoundModel | None) -> Provenance:
    """The provenance of a report that is made now."""
    hashes = [
        {"role": role, "name": name, "sha256": digest}
        for role in SOURCES
        for name, digest in _hashes(role, settings, model).items()
    ]
    loaded = {
        name: str(sys.modules[name].__version__) for name in _PACKAGES if sys.modules.get(name)
    }
    versions = {"adversarium": version("adversarium"), "python": platform.python_version()} | loaded
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    device = None if model is None else model.backend.device_name()
    return Provenance(today, hashes, versions, command(settings), device)


def command(settings: Settings) -> str:
    """The command for a POSIX shell that makes this report again, from the same folder."""
    words = ["adversarium", "report"]
    given: dict[str, Any] = settings.model_dump(exclude_defaults=True) | {"seed": settings.seed}
    for name, value in given.items():
        option = "--" + name.replace("_", "-")
        if name in ("fail_if", "accept"):
            words += [word for each in value for word in (option, each)]
        elif name == "allow_pickle":
            words.append(option)
        elif name in _OPTIONS:
            words += [f"{option}={value}"] if value.startswith("-") else [option, value]
        else:
            words += ["-p", name, _as_text(name, value)]
    return shlex.join(words)


def _as_text(name: str, value: Any) -> str:
    if name == "attacks":
        return ", ".join(value)
    if isinstance(value, list):
        is_plain = all(each and each == each.strip() and "," not in each for each in value)
        text = ",".join(value)
        is_misread = text.lower() in ("none", "null", "") or text.startswith(("[", "-"))
        return text if is_plain and not is_misread else json.dumps(value, ensure_ascii=False)
    return str(value)


def _hashes(role: str, settings: Settings, model: BoundModel | None) -> dict[str, str]:
    source = getattr(settings, role)
    if role == "model" and model is not None:
        source = source or DEFAULT_MODEL
        if source in loading.names():
            return {source: fingerprint(loading.weights_file(source)) or ""}
        if source.startswith(hub.PREFIX):
            return {f"the weights of {source}": _weights_hash(model.classifier.model)}
    if source is None or is_url(source):
        return {}
    paths = sorted(set(files_behind(source, Path.cwd())))
    if len(paths) <= _MOST_LISTED_FILES:
        return {_short_name(path, paths): fingerprint(path) or "" for path in paths}
    sizes = [path.stat().st_size for path in paths]
    is_huge, root = sum(sizes) > _MOST_HASHED_BYTES, os.path.commonpath(paths)
    names = (path.relative_to(root).as_posix() for path in paths)
    facts = sizes if is_huge else map(fingerprint, paths)
    lines = (f"{fact}  {name}\n" for fact, name in zip(facts, names, strict=True))
    what = f"the names and {'sizes' if is_huge else 'contents'} of {len(paths):,} files"
    return {what: hashlib.sha256(os.fsencode("".join(lines))).hexdigest()}


def _short_name(path: Path, paths: list[Path]) -> str:
    return path.relative_to(os.path.commonpath([each.parent for each in paths])).as_posix()


def _weights_hash(network: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
