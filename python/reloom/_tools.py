"""Finds the programs that `reloom[cuda]` installs."""

from importlib.util import find_spec
from pathlib import Path


def nvidia_folders() -> list[Path]:
    """The `bin` folders of NVIDIA's wheels in this Python, whether or not its environment is active."""
    spec = find_spec("nvidia")
    roots = spec.submodule_search_locations if spec else None
    return [folder for root in roots or [] for folder in sorted(Path(root).glob("*/bin"))]
