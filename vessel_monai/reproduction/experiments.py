"""The training runs that the two papers report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

from vessel_monai.core.errors import VesselError
from vessel_monai.core.variants import BASELINES, BPENET_ABLATIONS, FRDNET_ABLATIONS

type Recipe = Literal["narrow", "paper"]
type Group = Literal["main", "ablation", "baseline"]

DATASETS = {
    "bpenet": ("DRIVE", "CHASE_DB1", "STARE", "DCA1", "XCAD"),
    "frdnet": ("DRIVE", "CHASE_DB1", "STARE", "HRF"),
}
CROSS_DATASETS = {
    ("bpenet", "DRIVE"): ("CHASE_DB1", "STARE"),
    ("bpenet", "DCA1"): ("XCAD",),
    ("frdnet", "DRIVE"): ("STARE",),
    ("frdnet", "STARE"): ("DRIVE",),
}
ABLATIONS = {
    ("bpenet", "DRIVE"): BPENET_ABLATIONS,
    ("bpenet", "DCA1"): BPENET_ABLATIONS,
    ("frdnet", "DRIVE"): FRDNET_ABLATIONS,
}
DATASET_OVERRIDES: dict[tuple[Recipe, str, str], dict[str, Any]] = {
    ("paper", "bpenet", "STARE"): {"learning_rate": 1e-4, "weight_decay": 1e-4},
    ("paper", "bpenet", "XCAD"): {"stride": 36},
    ("narrow", "bpenet", "DRIVE"): {"other_contrasts": False},
    ("narrow", "bpenet", "DCA1"): {"patch_size": 96, "batch_size": 4, "other_contrasts": False},
    ("narrow", "frdnet", "HRF"): {"max_size": 1400, "whole_up_to": 2048},
}
# About ten minutes on two cores with all modules enabled.
NARROW_ABLATION_EPOCHS = {"bpenet": 4, "frdnet": 6}
REPEAT_SEEDS = (1, 2)
# The variants whose differences decide a paper's claim also run with `REPEAT_SEEDS`.
REPEATED_VARIANTS = {
    "bpenet": ("unet", "fe2", "bdab", "bdab+be", "dfa", "fe2+bdab+be+dfa"),
    "frdnet": FRDNET_ABLATIONS,
}


@dataclass(frozen=True)
class Experiment:
    """One training run, evaluated on the test splits of `manifest` and `cross_datasets`."""

    bundle: str
    manifest: str
    group: Group = "main"
    title: str = ""
    overrides: dict[str, Any] = field(default_factory=dict)
    cross_datasets: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        suffix = (self.group, self.title) if self.title else ()
        return "-".join((self.bundle, self.manifest, *suffix))

    def get_settings(self, recipe: Recipe) -> dict[str, Any]:
        """Return the recipe overrides. The last epoch is tested, so no image is held out."""
        settings = {"manifest": self.manifest, "hold_out": False, "seed": 0}
        settings |= DATASET_OVERRIDES.get((recipe, self.bundle, self.manifest), {})
        if recipe == "narrow" and self.group == "ablation":
            settings["epochs"] = NARROW_ABLATION_EPOCHS[self.bundle]
        return settings | self.overrides


def iterate_experiments() -> Iterator[Experiment]:
    for bundle, manifests in DATASETS.items():
        for manifest in manifests:
            cross_datasets = CROSS_DATASETS.get((bundle, manifest), ())
            yield Experiment(bundle, manifest, cross_datasets=cross_datasets)
            for title, overrides in _iterate_ablations(bundle, manifest):
                yield Experiment(bundle, manifest, "ablation", title, overrides)
            for name in BASELINES:
                yield Experiment(
                    bundle, manifest, "baseline", name, {"variant": name}, cross_datasets
                )


def select_experiments(patterns: Sequence[str]) -> list[Experiment]:
    """Return the experiments whose names match the glob `patterns`, in pattern order."""
    selected: dict[str, Experiment] = {}
    for pattern in patterns:
        matches = {
            experiment.name: experiment
            for experiment in iterate_experiments()
            if fnmatchcase(experiment.name.lower(), pattern.lower())
        }
        if not matches:
            raise VesselError(f"no experiment matches {pattern!r}; --list prints the names")
        selected |= matches
    return list(selected.values())


def _iterate_ablations(bundle: str, manifest: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for variant in ABLATIONS.get((bundle, manifest), ()):
        yield variant, {"variant": variant}
        if variant in REPEATED_VARIANTS[bundle]:
            for seed in REPEAT_SEEDS:
                yield f"{variant}-seed{seed}", {"variant": variant, "seed": seed}
    if (bundle, manifest) == ("frdnet", "DRIVE"):
        for levels in (2, 4, 5):
            yield f"{levels}-levels", {"levels": levels}
