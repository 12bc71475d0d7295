"""The training engine."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from ignite.engine import Events
from ignite.handlers import Checkpoint
from monai.engines import SupervisedTrainer, Workflow
from monai.handlers import LrScheduleHandler
from monai.inferers import Inferer
from torch import distributed, nn

from vessel_monai.core.errors import VesselError
from vessel_monai.core.outputs import parse_outputs
from vessel_monai.inference.bundle import Bundle
from vessel_monai.inference.weights import load_weights
from vessel_monai.training.batches import RandomBatches, Steps, build_step_loader
from vessel_monai.training.cuda_graph import GraphedStep
from vessel_monai.training.initial_weights import copy_matching_weights, load_bundle_weights
from vessel_monai.training.run_directory import RunFolder, is_leader
from vessel_monai.training.schedules import SCHEDULES, build_scheduler
from vessel_monai.training.validation import Validator

GPU_WORKER_COUNT = 4

logger = logging.getLogger(__name__)


class Trainer(SupervisedTrainer):
    """Trains into a `RunFolder`, with a checkpoint after each epoch, and keeps the last weights.

    It uses mixed precision on a GPU and all the processes of `torchrun`. Until `run`, it reads no
    data and writes no file, provided that `dataset` and `validator` are `_mode_: callable`.

    Args:
        epoch_length: steps in an epoch; by default one pass over the data.
        schedule: `constant`, `cosine` or `trapezoid`.
        finetune: start from the bundle's weights (true) or from a weights file.
        pretrained: otherwise, the bundle whose weights a submodule starts from, by its name.
        compile: use `torch.compile`, which needs a C++ compiler.
        workers: processes that make batches; by default 4 for a GPU and none for a CPU.
        cuda_graph: on one GPU with bfloat16, replay each step as a CUDA graph.
    """

    def __init__(
        self,
        folder: RunFolder,
        device: str | torch.device,
        dataset: RandomBatches | partial[RandomBatches],
        network: nn.Module,
        inferer: Inferer,
        loss_function: Callable[..., torch.Tensor],
        optimizer: torch.optim.Optimizer,
        schedule: str,
        max_epochs: int,
        epoch_length: int | None,
        validator: Validator | partial[Validator],
        train_handlers: Sequence[Any],
        finetune: bool | str = False,
        compile: bool = False,
        workers: int | None = None,
        pretrained: Mapping[str, str] | None = None,
        cuda_graph: bool = False,
    ) -> None:
        if schedule not in SCHEDULES:
            raise VesselError(
                f"there is no schedule {schedule}: choose from {', '.join(SCHEDULES)}"
            )
        if max_epochs < 1 or (epoch_length is not None and epoch_length < 1):
            raise VesselError(
                f"epochs is {max_epochs} and steps_per_epoch {epoch_length}: expected 1 or more"
            )
        on_gpu = torch.device(device).type == "cuda"
        has_bfloat16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        self.run_directory, self.model = folder, network
        self.schedule, self.finetune, self.pretrained = schedule, finetune, pretrained or {}
        self.worker_count = GPU_WORKER_COUNT * on_gpu if workers is None else workers
        self.losses: list[torch.Tensor] = []
        self._dataset, self._validator = dataset, validator
        if distributed.is_initialized():
            network = nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)
        super().__init__(
            device,
            max_epochs,
            iter(()),
            network,
            optimizer,
            loss_function,
            epoch_length,
            non_blocking=on_gpu,
            inferer=inferer,
            amp=on_gpu,
            amp_kwargs={"dtype": torch.bfloat16 if has_bfloat16 else torch.float16},
            decollate=False,
            optim_set_to_none=True,
            compile=compile,
        )
        # bfloat16 has float32's range, and an enabled scaler synchronizes the device in each step.
        self.scaler = torch.amp.GradScaler(enabled=on_gpu and not has_bfloat16)  # type: ignore[assignment]
        # Other optimizers cannot be captured, or keep a state that `GraphedStep` does not know.
        is_adam = isinstance(optimizer, torch.optim.Adam)
        self._graphed_step = None
        if cuda_graph and has_bfloat16 and is_adam and not distributed.is_initialized():
            self._graphed_step = GraphedStep(self._compute_loss, optimizer, self.state.device)
        self._attach_handlers(train_handlers)

    def run(self) -> None:  # type: ignore[override]
        # The directory is claimed before the dataset writes its cache there.
        path = self.run_directory.path
        if is_leader():
            logger.info(
                "Training into %s. To resume, add --run_name %s", path, self.run_directory.run_name
            )
        self.batches = _instantiate(self._dataset)
        self.state.epoch_length = self.state.epoch_length or self.batches.count_steps_per_pass()
        self._checkpoint = self._read_checkpoint()
        self.validator = _instantiate(self._validator)
        if self._checkpoint:
            Checkpoint.load_objects({"trainer": self}, self._checkpoint)
            logger.info("Resuming after epoch %d", self.state.epoch)
        elif self.finetune is True:
            outputs = parse_outputs(self.run_directory.outputs)
            load_bundle_weights(self.model, self.run_directory.source, outputs)
        elif self.finetune:
            load_weights(self.model, self.finetune)
        else:
            for name, bundle in self.pretrained.items():
                copy_matching_weights(self.model.get_submodule(name), Bundle.find(bundle))
        steps = Steps()
        steps.first = self.state.iteration
        self.data_loader = build_step_loader(self.batches, steps, self.worker_count)
        if is_leader():
            device_name = torch.cuda.get_device_name(self.state.device) if self.amp else "CPU"
            self.run_directory.update_state(device=device_name)
        # SupervisedTrainer.run would replace the scaler with an enabled one.
        Workflow.run(self)

    @property
    def _step_count(self) -> int:
        return int(self.state.max_epochs * self.state.epoch_length)

    def _iteration(self, engine: Any, batchdata: dict[str, torch.Tensor]) -> dict[str, Any]:
        if self._graphed_step is None:
            return super()._iteration(engine, batchdata)
        return {"loss": self._graphed_step(batchdata["image"], batchdata["label"])}

    def _compute_loss(self, image: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        self.network.train()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            return self.loss_function(self.inferer(image, self.network), label).mean()

    def _attach_handlers(self, train_handlers: Sequence[Any]) -> None:
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._record_loss)
        if is_leader():
            self.add_event_handler(Events.EPOCH_COMPLETED, self._validate)
            self.add_event_handler(Events.COMPLETED, self.run_directory.save_model, self.model)
        for handler in train_handlers:
            handler.attach(self)
        # After the handlers: a checkpoint takes precedence over weights that one of them loads.
        self.add_event_handler(Events.STARTED, self._restore_optimization)
        # Last, since it can take minutes: a handler's error is reported first.
        self.add_event_handler(Events.STARTED, self._prepare_images)
        if is_leader():
            objects = {"trainer": self, "network": self.model, "optimizer": self.optimizer}
            # Ignite would restart a run that is resumed after its last epoch.
            before_last = Events.EPOCH_COMPLETED(lambda _, epoch: epoch < self.state.max_epochs)
            self.add_event_handler(
                before_last, Checkpoint(objects, self.run_directory.save_checkpoint)
            )
            self.add_event_handler(Events.COMPLETED, self.run_directory.finish)

    def _read_checkpoint(self) -> dict[str, Any] | None:
        if not self.run_directory.checkpoint.is_file():
            return None
        checkpoint = torch.load(self.run_directory.checkpoint, "cpu", weights_only=True)
        if checkpoint["format"] == 1:
            checkpoint["trainer"] = {
                "epoch": checkpoint["epoch"],
                "epoch_length": self.state.epoch_length,
                "max_epochs": self.state.max_epochs,
            }
        return dict(checkpoint)

    def _restore_optimization(self) -> None:
        base_rates = [group["lr"] for group in self.optimizer.param_groups]
        if self._checkpoint:
            objects = {"network": self.model, "optimizer": self.optimizer}
            Checkpoint.load_objects(objects, self._checkpoint)
        scheduler = build_scheduler(
            self.schedule, self.optimizer, base_rates, self.state.iteration, self._step_count
        )
        LrScheduleHandler(scheduler, print_lr=False, epoch_level=False).attach(self)  # type: ignore[arg-type]

    def _prepare_images(self) -> None:
        self.batches.prepare_images(range(self.state.iteration, self._step_count))

    def _start_epoch(self) -> None:
        # A seed for each epoch gives a resumed run the same dropout.
        torch.manual_seed(self.batches.derive_epoch_seed(self.state.epoch))
        torch.backends.cudnn.benchmark = True
        self.losses.clear()
        self._epoch_start = time.perf_counter()

    def _record_loss(self) -> None:
        self.losses.append(self.state.output["loss"].detach())

    def _validate(self) -> None:
        loss = torch.stack(self.losses).mean().item()
        seconds = time.perf_counter() - self._epoch_start
        if not math.isfinite(loss):
            raise VesselError(f"the loss is {loss}; try a lower --learning_rate")
        self.state.metrics = {"train_loss": loss, "steps_per_second": len(self.losses) / seconds}
        # Validation images differ in shape, and cuDNN would benchmark each shape.
        torch.backends.cudnn.benchmark = False
        if self.validator.is_due(self.state.epoch, self.state.max_epochs):
            self.validator.run(self.state.epoch)
            self.state.metrics |= self.validator.state.metrics
        names = (k for k in self.state.metrics if not k.startswith("val_") or "f1" in k)
        summary = ", ".join(f"{name} {self.state.metrics[name]:.4f}" for name in names)
        logger.info("Epoch %d of %d: %s", self.state.epoch, self.state.max_epochs, summary)


def _instantiate[T](component: T | partial[T]) -> T:
    return component() if isinstance(component, partial) else component
