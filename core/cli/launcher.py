"""The installed package's `__init__`: it makes `core` and `pages` importable, then runs."""

import sys
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parent))
    from core.cli.main import main as run

    run()
