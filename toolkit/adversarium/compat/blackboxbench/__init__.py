"""Running BlackboxBench's config files. docs/blackboxbench.md describes them."""

from adversarium.compat.blackboxbench.running import run

__all__ = ["run"]
