"""Writing the project's git address into the badges and install cells."""

import re
from pathlib import Path
from urllib.parse import quote

import nbformat

from adversarium.core.errors import InputError
from adversarium.core.files import write_files
from adversarium.course.copying import tagged, with_pictures_at

_ADDRESS = re.compile(r"(https|file)://[\w./:~%+-]+")
_GITHUB = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+?)(\.git)?/?")
_BADGES = re.compile(r"<!-- badges -->.*")
_COLAB, _BINDER = "https://colab.research.google.com", "https://mybinder.org"
_START = "00_start_here.ipynb"


def stamp(address: str, root: Path, branch: str = "main") -> list[Path]:
    """Stamp a checkout, and return the files that changed. An empty address undoes it."""
    if address and not _ADDRESS.fullmatch(address):
        raise InputError(f"address is {address!r}. Give a public https address that git can clone.")
    if not (sources := sorted(root.glob("notebooks/*.ipynb"))):
        raise InputError(f"{root.resolve()} has no notebooks/. Run this at the top of a checkout.")
    if not re.fullmatch(r"[\w./-]+", branch):
        raise InputError(f"branch is {branch!r}. Give the name of a git branch.")
    source = f"{address}@{branch}" if address and branch != "main" else address
    github, contents = _GITHUB.fullmatch(address), {}

    def badged(text: str, name: str) -> str:
        path, ref, badges = f"notebooks/{name}", quote(branch, safe=""), ["<!-- badges -->"]
        if github:  # Colab opens notebooks from nowhere else
            link = f"{_COLAB}/github/{github[1]}/blob/{ref}/{path}"
            badges.append(_badge("Colab", link, f"{_COLAB}/assets/colab-badge.svg"))
        if address.startswith("https"):
            link = f"{_BINDER}/v2/git/{quote(address, safe='')}/{ref}?labpath={quote(path)}"
            badges.append(_badge("Binder", link, f"{_BINDER}/badge_logo.svg"))
        return _BADGES.sub(" ".join(badges), text)

    for path in sources:
        notebook = nbformat.read(path, 4)
        for cell in tagged(notebook, "install"):
            cell.source = re.sub(r'(?m)^REPOSITORY = ".*"', f'REPOSITORY = "{source}"', cell.source)
        for cell in notebook.cells:
            cell.source = badged(cell.source, path.name)
        # A notebook on Colab has no files beside it.
        online = github and f"https://raw.githubusercontent.com/{github[1]}/{branch}/"
        with_pictures_at(notebook, online or "../")
        contents[path] = nbformat.writes(notebook).encode() + b"\n"
    if (readme := root / "README.md").is_file():
        contents[readme] = badged(readme.read_text(encoding="utf-8"), _START).encode()
    write_files(changed := {p: data for p, data in contents.items() if p.read_bytes() != data})
    return list(changed)


def _badge(service: str, link: str, picture: str) -> str:
    return f'<a href="{link}"><img src="{picture}" alt="Open in {service}"></a>'
