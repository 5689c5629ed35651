"""Calling a function inside the real application, which the variable SLICER names."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULES = [ROOT / "EmphysemaLLP", ROOT / "EmphysemaRelearn"]
# What pip installs during a call goes here, and the user's Slicer stays as it was.
PACKAGES = ROOT / "build" / "slicer-packages"


def call_in_slicer(function, *arguments, modules=MODULES, packages=PACKAGES, keep_settings=False):
    """The JSON result of "module:name", found under Testing/, in a new Slicer.

    That Slicer has an empty cache and temporary settings, which `keep_settings` carries over.
    """
    command = [os.environ["SLICER"], "--no-splash", "--disable-settings", "--ignore-slicerrc"]
    command += ["--keep-temporary-settings"] * keep_settings
    command += ["--python-script", Path(__file__).with_name("inside.py")]
    command += ["--additional-module-paths", *modules] if modules else []
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        command = ["xvfb-run", "-a", "-s", "-screen 0 1440x900x24", *command]
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result.json"
        call = json.dumps([function, arguments, packages, result], default=str)
        environment = {**os.environ, "EMPHYSEMA_CACHE": folder, "EMPHYSEMA_CALL": call}
        process = subprocess.run(command, env=environment, timeout=3600, check=False)
        if process.returncode or not result.exists():
            raise RuntimeError(f"{function} failed in Slicer, with status {process.returncode}")
        return json.loads(result.read_text())
