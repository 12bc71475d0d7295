"""Expands a command's file, directory and list arguments to input files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

from vessel_monai.core.errors import VesselError
from vessel_monai.core.resources import STATE_DIRECTORY
from vessel_monai.io.file_list import read_file_list

LIST_SUFFIXES = (".csv", ".tsv")


class Input(NamedTuple):
    """
    Attributes:
        shown: the path as given or found.
        relative: the path that its outputs are named after.
        origin: the absolute path of the argument that it comes from.
        cells: its other columns in a list.
        problem: the reason, if there is no file to read.
    """

    shown: str
    path: Path
    relative: PurePath
    origin: Path
    origin_type: Literal["file", "directory", "list"]
    cells: Mapping[str, str] = {}
    problem: str | None = None


def check_inputs(inputs: Sequence[str]) -> None:
    for argument in inputs:
        if not os.path.lexists(argument):
            raise VesselError(f"there is no file or directory {argument}")


def resolve_origin(argument: str) -> Path:
    return Path(os.path.realpath(argument))


def find_inputs(inputs: Sequence[str], list_encoding: str | None = None) -> Iterator[Input]:
    """In the order given, and by name within a directory. Each directory is visited once."""
    visited: set[tuple[int, int]] = set()
    for argument in inputs:
        path, origin = Path(argument), resolve_origin(argument)
        if path.is_dir():
            prefix = PurePath(origin.name if len(inputs) > 1 else "")
            yield from _walk_directory(argument, prefix, origin, visited)
        elif path.suffix.lower() in LIST_SUFFIXES:
            yield from _expand_list(path, origin, list_encoding)
        else:
            yield Input(_decode_name(argument), path, PurePath(path.name), origin, "file")


def _expand_list(path: Path, origin: Path, encoding: str | None) -> Iterator[Input]:
    for entry in read_file_list(path, encoding):
        relative = PurePath(*(part for part in entry.path.parts[-2:] if part not in ("..", "/")))
        if "/" not in entry.shown.replace("\\", "/"):
            relative = PurePath(relative.name)
        problem = None if entry.shown else f"line {entry.line} of {path.name} names no file"
        yield Input(entry.shown, entry.path, relative, origin, "list", entry.cells, problem)


def _walk_directory(
    directory: str, relative: PurePath, origin: Path, visited: set[tuple[int, int]]
) -> Iterator[Input]:
    try:
        status = Path(directory).stat()
        if (status.st_dev, status.st_ino) in visited:
            return
        visited.add((status.st_dev, status.st_ino))
        with os.scandir(directory) as scan:
            # Links sort last, so that a directory is visited under its own name.
            entries = sorted(
                (entry.is_symlink() and _is_directory(entry), entry.name, _is_directory(entry))
                for entry in scan
            )
    except OSError as error:
        problem = f"the directory cannot be read: {error.strerror}"
        yield Input(directory, Path(directory), relative, origin, "directory", problem=problem)
        return
    for _, name, is_directory in entries:
        path = os.path.join(directory, name)  # noqa: PTH118 (a Path would drop the user's "./")
        if not is_directory:
            yield Input(_decode_name(path), Path(path), relative / name, origin, "directory")
        elif name != STATE_DIRECTORY:
            yield from _walk_directory(path, relative / name, origin, visited)


def _decode_name(path: str) -> str:
    """In an ASCII locale, the other bytes of a file name are taken to be UTF-8."""
    return path.encode(errors="surrogateescape").decode(errors="surrogateescape")


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A symbolic link to itself.
        return False
