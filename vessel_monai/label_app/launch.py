"""Replaces this process with the server, so that stopping the command stops it."""

import json
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from vessel_monai.core.errors import VesselError
from vessel_monai.core.resources import STATE_DIRECTORY
from vessel_monai.label_app.environment import prepare_environment
from vessel_monai.label_app.served import MODELS_VARIABLE, find_base_bundles


def launch_server(studies: Path, port: int, models: Sequence[str]) -> NoReturn:
    if not studies.is_dir():
        raise VesselError(f"there is no directory {studies}")
    studies = studies.resolve()
    roots = [str(bundle.root) for bundle in find_base_bundles(models).values()] if models else []
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise VesselError(f"port {port} cannot be used; choose another with --port") from error
    listener.set_inheritable(True)
    port = listener.getsockname()[1]
    python = prepare_environment()
    # MONAI Label takes an image id for a path if the working directory has such a file.
    empty, uploads = (studies / STATE_DIRECTORY / name for name in ("empty", "temporary"))
    for directory in (empty, uploads):
        directory.mkdir(parents=True, exist_ok=True)
    os.chdir(empty)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("MONAI_LABEL_")} | {
        "MONAI_LABEL_APP_DIR": str(Path(__file__).parent),
        "MONAI_LABEL_STUDIES": str(studies),
        "MONAI_LABEL_SERVER_PORT": str(port),
        "MONAI_LABEL_SESSION_PATH": str(studies / STATE_DIRECTORY / "sessions"),
        "MONAI_LABEL_AUTO_UPDATE_SCORING": "false",
        MODELS_VARIABLE: json.dumps(roots),
        "TMPDIR": str(uploads),
        # Its training tasks need this one to be set.
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
    }
    command = [str(python), "-m", "vessel_monai.label_app.server", str(listener.fileno())]
    os.execve(python, command, environment)
