"""`vessel-monai label` and `label-python`."""

from pathlib import Path
from typing import Annotated

from typer import Option


def label(
    studies: Annotated[
        Path, Option(help="The directory of images. Labels and models go there too.")
    ],
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    model: Annotated[
        list[str] | None,
        Option(help="A model's name or directory; repeatable. Default: the shipped vessel models."),
    ] = None,
) -> None:
    """Start a MONAI Label server on 127.0.0.1, to correct masks and fine-tune on them."""
    from vessel_monai.label_app.launch import launch_server

    launch_server(studies, port, model or [])


def label_python() -> None:
    """Print the Python that has MONAI Label, for its own commands."""
    from vessel_monai.label_app import environment

    print(environment.prepare_environment())
