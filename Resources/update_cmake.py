"""Bring the file lists in both modules' CMakeLists.txt up to date."""

import re

from build_archive import MODULES, ROOT, module_files

for module in MODULES:
    path = ROOT / module / "CMakeLists.txt"
    text = path.read_text(encoding="utf-8")
    for name, files in zip(("SCRIPTS", "RESOURCES"), module_files(module), strict=True):
        lines = "".join(f"  {file}\n" for file in files)
        text = re.sub(rf"(set\(MODULE_PYTHON_{name}\n)[^)]*", rf"\g<1>{lines}  ", text)
    path.write_text(text, encoding="utf-8", newline="\n")
