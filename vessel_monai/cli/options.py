"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Model = Annotated[
    str | None,
    Option(
        metavar="NAME|DIR",
        help="A shipped model or a bundle's directory. Default: the one for each image's modality.",
    ),
]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="auto: a GPU where it is faster.")]
Manifest = Annotated[str, Option(metavar="NAME|FILE", help="A known set, or a manifest file.")]
DataDir = Annotated[
    Path | None, Option(help="The set's directory or its parent. Default: beside a manifest file.")
]

Inputs = Annotated[list[str], Argument(help="Files, directories or CSV lists of files.")]
Out = Annotated[Path, Option("--out", "-o", help="The output directory.")]
Workers = Annotated[int | None, Option(min=1, help="Cores to use. Default: all usable.")]
Overlay = Annotated[bool, Option("--overlay", help="Also draw each mask on its image.")]
Probability = Annotated[bool, Option("--probability", help="Also write probability maps.")]
Nifti = Annotated[bool, Option("--nifti", help="Also write the masks as NIfTI.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Redo = Annotated[bool, Option("--redo", help="Replace the results that OUT has for these inputs.")]
ListEncoding = Annotated[str | None, Option(help="A CSV list's encoding, such as cp1250.")]
UmPerPx = Annotated[float | None, Option(help="The scale, in micrometres per pixel.")]
MmPerPx = Annotated[float | None, Option(help="The scale, in millimetres per pixel.")]
