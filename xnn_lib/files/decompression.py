"""Decompress a file, and reject one that exceeds a size limit before it is held in memory."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from xnn_lib.errors import InputError

MAX_ROW_COUNT = 5_000_000
MAX_COLUMN_COUNT = 1_000
MAX_FILE_BYTES = 2_000_000_000
# Lower, because the workbook reader needs several times as much memory.
MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_CELL_COUNT = 50_000_000
MAX_SINGLE_PASS_BYTES = 100_000_000  # larger content is measured first, and decompressed again
_OPENERS: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"The file has more than the limit of {limit:,} {unit}. Use a part of it.")


def decompress_file(path: Path) -> tuple[str, bytes]:
    """Return the suffix and content of the file inside an archive, or of an uncompressed file."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        archive = zipfile.ZipFile(path)
        names = [name for name in archive.namelist() if not re.search(r"__MACOSX|/\Z", name)]
        if len(names) != 1:
            raise InputError(f"{path.name} must hold 1 file; got {len(names)}. Extract the table.")
        inner_name = names[0]
        stream = archive.open(inner_name)
    elif suffix in _OPENERS:
        inner_name = path.stem
        stream = _OPENERS[suffix](path)
    else:
        check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        return suffix, path.read_bytes()
    with stream:
        data = stream.read(MAX_SINGLE_PASS_BYTES)
        size = len(data)
        while size <= MAX_FILE_BYTES and (chunk_size := len(stream.read(2**22))):
            size += chunk_size
        check_limit(size, MAX_FILE_BYTES, "bytes")
        if size > len(data):
            stream.seek(0)
            data = stream.read()
    return Path(inner_name).suffix.lower(), data


def check_workbook_size(data: bytes) -> None:
    """Check an .xlsx archive. Its reader allocates every cell up to the last non-empty one."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_limit(size, MAX_WORKBOOK_BYTES, "bytes in a workbook")
        for member in archive.infolist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                with archive.open(member) as sheet:
                    check_limit(_count_cells(sheet), MAX_CELL_COUNT, "cells in a sheet")


def _count_cells(sheet: IO[bytes]) -> int:
    """Return rows times columns. The declared dimension includes cells that are only formatted."""
    head = sheet.read(4096)
    declared_count = _compute_area(re.findall(rb'dimension ref="\w+:([A-Z]+)(\d+)"', head))
    if declared_count <= MAX_CELL_COUNT:
        return declared_count
    return _compute_area(re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*>', head + sheet.read()))


def _compute_area(references: list[tuple[bytes, bytes]]) -> int:
    """Return the area of the range from A1 that includes all cell references, such as (AB, 12)."""
    width = 0
    columns = (column for column, _ in references)
    for letter in max(columns, key=lambda column: (len(column), column), default=b""):
        width = 26 * width + letter - ord("A") + 1
    return width * max((int(row) for _, row in references), default=0)
