"""The directory of one training run."""

import atexit
import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
import torch
from monai.utils import set_determinism
from torch import distributed

from vessel_monai.bundling import bundle_root, check_settings, choose_device
from vessel_monai.bundling.configs import TRAIN
from vessel_monai.bundling.workflow import (
    exit_on_user_error,
    find_overrides,
    get_config,
    get_running_workflow,
    parse_path,
)
from vessel_monai.core.errors import VesselError
from vessel_monai.core.outputs import OutputSpec
from vessel_monai.inference.bundle import WEIGHTS, Bundle, generate_run_name
from vessel_monai.inference.onnx_export import export_bundle
from vessel_monai.io.atomic import replace_atomically, write_json
from vessel_monai.training.run_bundle import write_run_bundle

FORMAT = 2
STATE_FILE = "run.json"
CHECKPOINT_FILE = "checkpoint.pt"
# What a run's stored config has in place of the values that located this process.
PORTABLE_VALUES = {
    "bundle_root": "$bundling.bundle_root()",
    "device": "$bundling.choose_device()",
    "run_name": None,
    "tracking_uri": None,
}
# These do not affect the weights, so a resumed run may change them.
HOST_SETTINGS = {
    *PORTABLE_VALUES,
    "cache_dir",
    "compile",
    "cuda_graph",
    "dataset_dir",
    "export",
    "output_dir",
    "workers",
}

logger = logging.getLogger(__name__)


def start(seed: int) -> None:
    """Check the settings, join the other processes of `torchrun` and seed every generator."""
    check_settings()
    exit_on_user_error(_adopt_format_1_config)()
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        device = choose_device()
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    set_determinism(seed)
    # CUDA's interpolation gradients are nondeterministic, so slower convolutions gain nothing.
    torch.backends.cudnn.deterministic = False


def is_leader() -> bool:
    """Whether this is the one process that writes files and logs."""
    return not distributed.is_initialized() or distributed.get_rank() == 0


class RunFolder:
    """`output_dir/run_name`: a checkpoint while the training lasts, and a bundle after it.

    The directory is created and locked on the first use of `path`. Naming an unfinished run
    resumes it; any other existing directory is refused. Without `export` the bundle gets no ONNX
    file, and runs through MONAI. `outputs` are the network's; by default the source's one target.
    """

    def __init__(
        self,
        bundle_root: str,
        output_dir: str,
        run_name: str | None,
        data: Sequence[dict[str, Any]],
        export: bool = True,
        outputs: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self.source = Bundle(Path(bundle_root))
        self.output_dir = parse_path(output_dir)
        names = [generate_run_name(self.source) if run_name is None else str(run_name)]
        if distributed.is_initialized():
            distributed.broadcast_object_list(names)
        self.run_name = names[0]
        self.cache_dir = self.output_dir / self.run_name / "cache"
        self.data = data
        self.export = export
        self.config = get_config(get_running_workflow()) | PORTABLE_VALUES
        if outputs is None:
            spec = OutputSpec.from_target(self.source.target)
            self.outputs = [{"name": spec.name, "labels": list(spec.labels)}]
        else:
            self.outputs = self.config["outputs"] = [dict(output) for output in outputs]
        self.state: dict[str, Any] = {"format": FORMAT, "finished": False}

    @cached_property
    def path(self) -> Path:
        # Missing data is reported before any file is written.
        items = list(self.data)
        path = self.output_dir / self.run_name
        if is_leader():
            self._claim(path)
            if not (path / CHECKPOINT_FILE).is_file():
                shutil.rmtree(self.cache_dir, ignore_errors=True)
                write_run_bundle(path, self.source, self.config, items, self.outputs)
        if distributed.is_initialized():
            distributed.barrier()
        return path

    @property
    def checkpoint(self) -> Path:
        return self.path / CHECKPOINT_FILE

    @property
    def settings(self) -> dict[str, Any]:
        """The config's plain top-level values."""
        return {
            name: value
            for name, value in self.config.items()
            if name not in PORTABLE_VALUES and not any(sign in str(value) for sign in "${@")
        }

    def update_state(self, **items: Any) -> None:
        write_json(self.path / STATE_FILE, self.state | items)
        self.state |= items

    def save_checkpoint(self, content: Mapping[str, Any], *_: Any) -> None:
        """The save handler of Ignite's `Checkpoint`, whose file name is not used."""
        _save_atomically({"format": FORMAT, **content}, self.checkpoint)

    def save_model(self, network: torch.nn.Module) -> None:
        weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
        _save_atomically(weights, self.path / WEIGHTS)
        if self.export:
            export_bundle(Bundle(self.path))

    def finish(self) -> None:
        self.update_state(finished=True)
        self.checkpoint.unlink(missing_ok=True)
        shutil.rmtree(self.cache_dir, ignore_errors=True)
        self._lock.release()
        logger.info("Done. Use it with: vessel-monai segment INPUT -o OUT --model %s", self.path)

    def _claim(self, path: Path) -> None:
        lock_path = path / ".lock"
        if not (path / STATE_FILE).is_file() and set(path.glob("*")) - {lock_path}:
            raise VesselError(f"{path} holds other files; choose another --run_name")
        path.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(lock_path, blocking=False)
        try:
            self._lock.acquire()
        except filelock.Timeout as error:
            raise VesselError(f"another training is writing to {path}") from error
        try:
            self._check_resumable(Bundle(path))
        except VesselError:
            self._lock.release()
            raise
        write_json(path / STATE_FILE, self.state)

    def _check_resumable(self, run: Bundle) -> None:
        if (run.root / STATE_FILE).is_file():
            self.state = run.read_json(STATE_FILE)
        if self.state.get("finished", True):
            raise VesselError(f"{run.root} is a finished run; choose another --run_name")
        if (run.root / CHECKPOINT_FILE).is_file():
            _reject_changed_settings(run, dict.fromkeys(run.read_json(TRAIN)) | self.config)
        else:
            self.state["format"] = FORMAT


def _adopt_format_1_config() -> None:
    """Resume a format-1 run on its stored config: the bundle's defaults have changed since."""
    workflow = get_running_workflow()
    config = workflow.parser.get()
    if config.get("run_name") is None:
        return
    run = Bundle(parse_path(config["output_dir"]) / str(config["run_name"]))
    if not (run.root / CHECKPOINT_FILE).is_file() or not (run.root / STATE_FILE).is_file():
        return
    if run.read_json(STATE_FILE).get("format") != 1:
        return
    _reject_changed_settings(run, find_overrides(workflow, Path(bundle_root(), TRAIN)))
    retained = {key: value for key, value in config.items() if key in {*HOST_SETTINGS, "_meta_"}}
    workflow.parser.set(run.read_json(TRAIN) | retained)
    workflow.parser.parse(reset=True)


def _reject_changed_settings(run: Bundle, settings: Mapping[str, Any]) -> None:
    stored = run.read_json(TRAIN)
    names = settings.keys() - HOST_SETTINGS
    if changed := sorted(name for name in names if stored.get(name) != settings[name]):
        raise VesselError(
            f"{run.root} was started with another {', '.join(changed)}; resume it with its "
            f"settings (--config_file {run.root / TRAIN}), or choose another --run_name"
        )


def _save_atomically(content: Mapping[str, Any], path: Path) -> None:
    with replace_atomically(path) as partial, partial.open("wb") as file:
        torch.save(content, file)
