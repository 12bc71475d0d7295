"""`vessel-monai measure`."""

from typing import Annotated, Literal

from typer import Option

from vessel_monai.batch.request import RunRequest
from vessel_monai.cli import options
from vessel_monai.cli.batch import run_command
from vessel_monai.core.overrides import UserOverrides


def measure(
    masks: options.Inputs,
    output_directory: options.Out,
    kind: Annotated[
        Literal["fundus", "coronary"], Option(help="The modality of the masks.")
    ] = "fundus",
    um_per_px: options.UmPerPx = None,
    mm_per_px: options.MmPerPx = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    redo: options.Redo = False,
    list_encoding: options.ListEncoding = None,
) -> None:
    """Measure masks made by any tool, and write a report. Run it again to resume."""
    request = RunRequest(
        command="measure",
        inputs=masks,
        output_directory=output_directory,
        device="cpu",
        workers=workers,
        scheduler=scheduler,
        redo=redo,
        list_encoding=list_encoding,
        overrides=UserOverrides(um_per_px, mm_per_px),
        kind=kind,
    )
    run_command(request)
