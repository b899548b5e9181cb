"""Taking a name from a user's Python file, which is run as an import would run it."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

from adversarium.core.errors import InputError, describe, unknown


def name_in_file(file: str | Path, name: str, argument: str) -> Any:
    """Run the file, and return what it calls `name`."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"{argument}: there is no file {path}. Check the path.")
    spec = importlib.util.spec_from_file_location(f"_adversarium_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.insert(0, folder)  # as `python file.py` would, for its own imports
    try:
        # From the source: cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{argument}: running {path} raised {describe(error)}. Fix the script."
        ) from error
    if not hasattr(module, name):
        public = [each for each in vars(module) if not each.startswith("_")]
        raise unknown(f"name in {path}:", name, public)
    return getattr(module, name)
