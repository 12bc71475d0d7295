"""What the torch-free predictor needs to know about a bundle: `models/export.json`."""

from __future__ import annotations

from dataclasses import dataclass

from vessel_monai.imaging.activations import LogitOffsets
from vessel_monai.imaging.preparation import GRID_STEPS, INTENSITY_STEPS, Step
from vessel_monai.inference.bundle import EXPORT, INFERENCE, ONNX, WEIGHTS, Bundle
from vessel_monai.inference.windows import Windows
from vessel_monai.io.atomic import write_json

FORMAT = 1
SOURCES = (WEIGHTS, ONNX, INFERENCE)


@dataclass(frozen=True)
class ExportRecord:
    grey: bool
    min_side: int | None
    steps: list[Step]
    windows: Windows
    threshold: float
    logit_offsets: LogitOffsets | None = None

    def write(self, bundle: Bundle) -> None:
        content = {
            "format": FORMAT,
            "sha256": bundle.checksums(*SOURCES),
            "loading": {"grey": self.grey, "min_side": self.min_side},
            "steps": [step._asdict() for step in self.steps],
            "windows": self.windows._asdict(),
            "threshold": self.threshold,
            "logit_offsets": self.logit_offsets,
        }
        write_json(bundle.root / EXPORT, content)

    @classmethod
    def read(cls, bundle: Bundle) -> ExportRecord | None:
        """None unless the export is there and stems from the bundle's present files."""
        if not (bundle.root / EXPORT).is_file():
            return None
        content = bundle.read_json(EXPORT)
        if content.get("format") != FORMAT or content.get("sha256") != bundle.checksums(*SOURCES):
            return None
        steps = [Step(**step) for step in content["steps"]]
        if any(step.name not in GRID_STEPS | INTENSITY_STEPS for step in steps):
            return None
        windows = Windows(**content["windows"])
        return cls(
            **content["loading"],
            steps=steps,
            windows=windows,
            threshold=content["threshold"],
            logit_offsets=content.get("logit_offsets"),
        )
