"""Reading the JSON objects in a config file. Some files hold two, one after the other."""

import json
from pathlib import Path
from typing import Any

from adversarium.core.errors import InputError, describe


def read_objects(path: Path) -> list[dict[str, Any]]:
    """Each object, without its comments."""
    decoder, objects = json.JSONDecoder(parse_constant=str), []  # NaN is no number
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
        while text := text.lstrip():
            found, end = decoder.raw_decode(text)
            objects.append(found)
            text = text[end:]
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"can't read it as JSON ({describe(error)}). Check the file.") from error
    if not objects or not all(isinstance(each, dict) for each in objects):
        found = "holds no JSON object" if objects else "is empty"
        raise InputError(f"it {found}. Give one of BlackboxBench's query or transfer configs.")
    return [
        {key: value for key, value in each.items() if not key.startswith("_comment")}
        for each in objects
    ]
