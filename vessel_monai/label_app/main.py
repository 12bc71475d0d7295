"""The app, where MONAI Label looks for it."""

import tempfile
from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.first import First
from monailabel.tasks.activelearning.random import Random

import vessel_monai
from vessel_monai.label_app.datastore import StudiesDatastore
from vessel_monai.label_app.fine_tuning import FineTuning
from vessel_monai.label_app.infer import Infer
from vessel_monai.label_app.served import ServedModels
from vessel_monai.label_app.strategy import Uncertainty
from vessel_monai.label_app.studies import Studies


class VesselApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.directory = Studies(Path(studies))
        self.served = ServedModels(self.directory)
        self.uncertainty = Uncertainty(self.served)
        description = "Blood vessels in retinal photographs and coronary angiograms"
        super().__init__(
            app_dir, studies, conf, "vessel-monai", description, vessel_monai.__version__
        )

    def init_datastore(self) -> StudiesDatastore:
        return StudiesDatastore(self.served)

    def init_infers(self) -> dict[str, Infer]:
        return {name: Infer(name, self.served) for name in self.served.outputs}

    def init_trainers(self) -> dict[str, FineTuning]:
        return {name: FineTuning(name, self.served) for name in self.served.base_bundles}

    def init_strategies(self) -> dict[str, Any]:
        return {"uncertainty": self.uncertainty, "random": Random(), "first": First()}

    def on_save_label(self, image_id: str, label_id: str) -> None:
        self.uncertainty.offer_counts.clear()

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        """An image is one of the studies, an upload or a session's: never any other path."""
        path = Path(str(request["image"])).resolve()
        directories = (
            Path(tempfile.gettempdir()).resolve(),
            (self.directory.state / "sessions").resolve(),
        )
        is_upload = path.is_file() and any(
            path.is_relative_to(directory) for directory in directories
        )
        original = path if is_upload else self.directory.get_image_path(str(request["image"]))
        return dict(super().infer(request | {"original": str(original)}, datastore))
