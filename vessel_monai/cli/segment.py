"""`vessel-monai segment`."""

from typing import Annotated

from typer import Option

from vessel_monai.batch.request import RunRequest
from vessel_monai.cli import options
from vessel_monai.cli.batch import run_command, select_extras


def segment(
    inputs: options.Inputs,
    output_directory: options.Out,
    model: options.Model = None,
    device: options.Device = "auto",
    workers: options.Workers = None,
    overlay: options.Overlay = False,
    probability: options.Probability = False,
    nifti: options.Nifti = False,
    artery_vein: Annotated[
        bool, Option("--artery-vein", help="Also classify a photograph's arteries and veins.")
    ] = False,
    scheduler: options.Scheduler = None,
    redo: options.Redo = False,
    list_encoding: options.ListEncoding = None,
) -> None:
    """Write a vessel mask and a row of results.csv for every file. Run it again to resume."""
    extras = select_extras(
        av_mask=artery_vein, nifti=nifti, probability=probability, overlay=overlay
    )
    request = RunRequest(
        command="segment",
        inputs=inputs,
        output_directory=output_directory,
        model=model,
        extras=extras,
        device=device,
        workers=workers,
        scheduler=scheduler,
        redo=redo,
        list_encoding=list_encoding,
    )
    run_command(request)
