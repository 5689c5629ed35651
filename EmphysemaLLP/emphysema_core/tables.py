"""Tables with named columns, as people save them."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PureWindowsPath

from emphysema_core.errors import InputError
from emphysema_core.sheets import change_cells, read_sheets, write_csv

HEADER_WITHIN_LINES = 50
NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Row:
    """`line` counts from 1, as a spreadsheet does. A column that the table lacks reads as empty."""

    line: int
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")


@dataclass(frozen=True)
class Table:
    """`columns` gives the position of each: known ones by our name, others by the user's header."""

    path: Path
    columns: Mapping[str, int]
    rows: Sequence[Row]
    place: str
    header_line: int
    width: int

    def where(self, row: Row, column: str) -> str:
        """The cell, for the start of a message."""
        return f"{self.path}, cell {_letters(self.columns[column])}{row.line} ({column})"

    def number(self, row: Row, column: str) -> float | None:
        """The cell's number, written with a decimal point or comma. None if the cell is empty."""
        text = row[column].replace("−", "-")
        if not text:
            return None
        if re.fullmatch(NUMBER, text) and math.isfinite(value := float(text.replace(",", "."))):
            return value
        raise InputError(f"{self.where(row, column)}: {text[:40]!r} is not a number.")

    def file(self, row: Row, column: str) -> Path | None:
        """The absolute path that the cell names. None if the cell is empty."""
        text = (
            re.sub(r"""^["“”'\u2018](.*)["“”'’]$""", r"\1", row[column]).strip().replace("\\", "/")
        )
        if re.search(r"[\0\r\n]", text):
            raise InputError(f"{self.where(row, column)}: a path cannot hold a line break.")
        if PureWindowsPath(text).drive:
            return Path(text)
        return Path(os.path.normpath(self.path.absolute().parent / text)) if text else None


def header_key(text: str) -> str:
    """`Right Upper (%)` becomes `right_upper`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_")


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Iterable[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> Table:
    """The rows under the first line that names all `required` columns, without the empty ones.

    Headers match in any case and spacing, and so do `aliases`, which map other headers to ours.
    """
    spellings = {name: name for name in (*required, *optional)} | dict(aliases or {})
    known = {header_key(text).replace("_", ""): name for text, name in spellings.items()}
    for sheet in read_sheets(path):
        lines = enumerate(sheet.lines, 1)
        for number, line in islice(lines, HEADER_WITHIN_LINES):
            names = [known.get(header_key(cell).replace("_", "")) for cell in line]
            if set(required) <= set(names):
                columns = _columns(path, line, names)
                body = [(at, [cell.strip() for cell in cells]) for at, cells in lines]
                rows = [
                    _row(path, at, cells, columns, len(line)) for at, cells in body if any(cells)
                ]
                return Table(path, columns, rows, sheet.place, number, len(line))
    raise InputError(
        f"{path} has no header row with the column{'s' * (len(required) > 1)} "
        f"{', '.join(required)}. Add or rename the headers."
    )


def _columns(path: Path, headers: list[str], names: list[str | None]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for position, (header, name) in enumerate(zip(headers, names, strict=True)):
        if name in columns:
            raise InputError(
                f"{path}: columns {_letters(columns[name])} and {_letters(position)} "
                f"both mean {name}. Rename or remove one."
            )
        name = name or header.strip()
        if name:
            columns[f"{name} ({_letters(position)})" if name in columns else name] = position
    return columns


def _row(path: Path, line: int, cells: list[str], columns: Mapping[str, int], width: int) -> Row:
    if any(cells[width:]) and path.suffix.lower() != ".xlsx":
        raise InputError(
            f"{path}, row {line}, has more cells than there are headers. "
            "Put quotes around any cell that holds the delimiter, such as a decimal comma."
        )
    return Row(line, {name: cells[at] if at < len(cells) else "" for name, at in columns.items()})


def _letters(position: int) -> str:
    return (_letters(position // 26 - 1) if position >= 26 else "") + chr(ord("A") + position % 26)


def write_table(
    path: Path, rows: Sequence[Mapping[str, object]], columns: Iterable[str] = ()
) -> None:
    """Save CSV whose header is `columns`, then the rows' other keys. None and NaN are empty."""
    header = list(dict.fromkeys([*columns, *(key for row in rows for key in row)]))
    write_csv(path, [header, *([_text(row.get(key)) for key in header] for row in rows)])


def _text(value: object) -> str:
    return "" if value is None or value != value else str(value)


def update_table(table: Table, changes: Mapping[int, Mapping[str, str]]) -> None:
    """Set cells by line and column in the table's own file, adding the columns that it lacks."""
    columns = dict(table.columns)
    cells = {}
    for line, texts in changes.items():
        for name, text in texts.items():
            if name not in columns:
                columns[name] = table.width + len(columns) - len(table.columns)
                cells[table.header_line - 1, columns[name]] = name
            cells[line - 1, columns[name]] = text
    change_cells(table.path, table.place, cells)


def path_cell(path: Path, table_path: Path) -> str:
    """How a table at `table_path` refers to `path`: relative, unless they are on two drives."""
    path, folder = path.absolute(), table_path.absolute().parent
    if path.anchor != folder.anchor:
        return path.as_posix()
    return Path(os.path.relpath(path, folder)).as_posix()
