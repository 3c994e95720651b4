"""Installs pinned packages, each in a folder of its own, without running their install scripts."""

import shutil
import subprocess
import sys
from pathlib import Path

PIN = "installed.txt"


def install(package: str, as_of: str, folder: Path) -> Path:
    """Installs `REGISTRY REQUIREMENT` with its dependencies of that day, and returns the folder of its programs."""
    registry, *wanted = package.split()
    if registry == "npm":
        quietly = ["--no-audit", "--no-fund", "--loglevel=error"]
        steps = [["npm", "install", "--prefix", str(folder), "--ignore-scripts", "--before", as_of, *quietly, *wanted]]
    elif registry == "pypi":
        choice = ["--only-binary", ":all:", "--exclude-newer", as_of]
        steps = [
            ["uv", "venv", "--quiet", "--python", sys.executable, str(folder)],
            ["uv", "pip", "install", "--quiet", "--python", str(folder), *choice, *wanted],
        ]
    else:
        steps = [["micromamba", "create", "--yes", "--quiet", "--prefix", str(folder), "--channel", registry, *wanted]]
    pin = f"{package} {as_of}"
    if not (folder / PIN).exists() or (folder / PIN).read_text() != pin:
        shutil.rmtree(folder, ignore_errors=True)
        for step in steps:
            subprocess.run(step, check=True, stdout=subprocess.DEVNULL)
        (folder / PIN).write_text(pin)
    return folder / ("node_modules/.bin" if registry == "npm" else "bin")
