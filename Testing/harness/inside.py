"""The script that `call_in_slicer` starts the application with."""

import json
import os
import pkgutil
import sys
import sysconfig
import traceback
from pathlib import Path

import qt
import slicer


def call(testing=Path(__file__).parents[1]):
    function, arguments, packages, result = json.loads(os.environ["EMPHYSEMA_CALL"])
    site = sysconfig.get_path("platlib", vars={"base": packages, "platbase": packages})
    Path(site).mkdir(parents=True, exist_ok=True)
    os.environ["PIP_PREFIX"] = packages
    os.environ["PYTHONPATH"] = os.pathsep.join([*filter(None, [os.getenv("PYTHONPATH")]), site])
    sys.path += [site, str(testing)]
    try:
        Path(result).write_text(json.dumps(pkgutil.resolve_name(function)(*arguments)))
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    slicer.mrmlScene.Clear(0)
    slicer.util.exit(0)


qt.QTimer.singleShot(0, call)
