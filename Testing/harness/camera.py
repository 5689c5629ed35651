"""Screenshots of the real application for the docs."""

import io
import os
import time

import qt
import slicer
from PIL import Image

from harness.application import ROOT

FOLDER = ROOT / "Resources" / "Screenshots"


def arrange_window(width=1366, height=768):
    """A laptop's window, without the logo and the data probe."""
    window = slicer.util.mainWindow()
    window.showNormal()
    window.statusBar().hide()
    window.resize(width, height)
    slicer.util.setApplicationLogoVisible(False)
    slicer.util.setDataProbeVisible(False)
    slicer.util.setPythonConsoleVisible(False)
    window.resizeDocks(
        [window.findChild("QDockWidget", "PanelDockWidget")], [440], qt.Qt.Horizontal
    )


def forget_samples():
    """Generate the samples afresh: those in Slicer's cache may come from older code."""
    slicer.app.cachePath = os.environ["EMPHYSEMA_CACHE"]


def snap(name, scroll_to=None):
    """Save the window as Resources/Screenshots/`name`.png, with a widget scrolled into view."""
    for _turn in range(10):
        slicer.app.processEvents()
        time.sleep(0.03)
        if scroll_to is not None:
            panel = slicer.util.findChild(slicer.util.mainWindow(), "ModulePanel")
            panel.findChild("QScrollArea").ensureWidgetVisible(scroll_to)
    slicer.util.forceRenderAllViews()
    path = FOLDER / f"{name}.png"
    slicer.util.mainWindow().grab().save(str(path))
    picture = Image.open(io.BytesIO(path.read_bytes())).convert("RGB")
    picture.save(path, optimize=True)
