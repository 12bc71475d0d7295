"""Which bundle and output are served under each model's name."""

import json
import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from vessel_monai.core.errors import VesselError
from vessel_monai.core.outputs import OutputSpec
from vessel_monai.core.resources import BUNDLES
from vessel_monai.inference.bundle import MODALITIES, Bundle, list_shipped_bundles
from vessel_monai.inference.devices import count_usable_cores
from vessel_monai.label_app.studies import Studies
from vessel_monai.pipeline.routing import Segmenter

# The `--model` options as JSON. Trainings are other processes, which inherit the variable.
MODELS_VARIABLE = "VESSEL_MONAI_LABEL_MODELS"


class ServedOutput(NamedTuple):
    bundle_name: str
    spec: OutputSpec

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.spec.labels[self.spec.activation == "softmax" :]


def find_base_bundles(models: Sequence[str]) -> dict[str, Bundle]:
    """By the name that each is served under; without `models`, the shipped vessel models."""
    if not models:
        shipped = [bundle for bundle in list_shipped_bundles() if bundle.target == "vessels"]
        # Viewers select the first.
        return {b.root.name: b for b in sorted(shipped, key=lambda b: b.root.name != "fundus")}
    bundles: dict[str, Bundle] = {}
    for model in models:
        bundle = Bundle(Bundle.find(model).root.resolve())
        if not any(spec.is_segmentation for spec in bundle.outputs):
            raise VesselError(f"--model {model} has no segmentation output")
        # The name is part of a URL, which viewers quote inconsistently.
        name = re.sub(r"[^\w.-]", "_", bundle.root.name, flags=re.ASCII)
        if bundles.setdefault(name, bundle) != bundle:
            raise VesselError(f"two --model directories are named {name}")
    return bundles


class ServedModels:
    """Each base bundle is served until a fine-tuned one scores at least as well.

    Attributes:
        outputs: a bundle's first segmentation output under the bundle's name, and each further
            one as `NAME.OUTPUT`, since a label map cannot hold overlapping outputs.
    """

    def __init__(self, studies: Studies) -> None:
        self.studies = studies
        models = json.loads(os.environ.get(MODELS_VARIABLE, "[]"))
        self.base_bundles = find_base_bundles(models)
        self.outputs = {
            f"{name}.{spec.name}" if index else name: ServedOutput(name, spec)
            for name, bundle in self.base_bundles.items()
            for index, spec in enumerate(s for s in bundle.outputs if s.is_segmentation)
        }
        self._default_names = tuple(self.base_bundles)[:1] if models else MODALITIES
        self._segmenters: dict[tuple[str, ...], Segmenter] = {}

    def get_bundle(self, name: str) -> Bundle:
        run_name = self.studies.read_state("served").get(self._get_state_key(name))
        if run_name and (self.studies.models / run_name).is_dir():
            return Bundle.find(self.studies.models / run_name)
        return self.base_bundles[name]

    def serve_bundle(self, name: str, bundle: Bundle) -> None:
        served = self.studies.read_state("served")
        self.studies.write_state("served", served | {self._get_state_key(name): bundle.root.name})

    def get_segmenter(self, name: str | None = None) -> Segmenter:
        """For one bundle, or without `name` for the default of each image."""
        names = self._default_names if name is None else (name,)
        bundles = [self.get_bundle(each) for each in names]
        if names not in self._segmenters or self._segmenters[names].bundles != bundles:
            self._segmenters[names] = Segmenter(bundles, "cpu", count_usable_cores())
        return self._segmenters[names]

    def get_label_names(self, model: object = None) -> tuple[str, ...]:
        """Those of `model` if it is served, else those of the first model."""
        return self.outputs.get(str(model), next(iter(self.outputs.values()))).label_names

    def find_label_names(self, present: Collection[str], model: object) -> tuple[str, ...] | None:
        """The labels of a served output that has all of `present`, preferring `model`."""
        candidates = [self.get_label_names(model), *(o.label_names for o in self.outputs.values())]
        return next((names for names in candidates if set(present) <= set(names)), None)

    def _get_state_key(self, name: str) -> str:
        """A user's bundle must not inherit the fine-tuning of another one of the same name."""
        root = self.base_bundles[name].root
        return name if root.resolve().parent == BUNDLES.resolve() else str(root)
