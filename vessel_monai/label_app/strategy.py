"""Which image to label next."""

from collections import Counter
from pathlib import Path
from typing import Any

from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.strategy import Strategy

from vessel_monai.core.errors import VesselError
from vessel_monai.io.reader import open_image
from vessel_monai.label_app.served import ServedModels
from vessel_monai.pipeline.segmenting import segment_frame

MAX_NEW_SCORES_PER_REQUEST = 200
UNSUITABLE_SCORE = -1.0


class Uncertainty(Strategy):
    """Asking again without submitting a label skips to the next."""

    def __init__(self, served: ServedModels) -> None:
        super().__init__("The image with the highest uncertainty")
        self.served = served
        self.offer_counts: Counter[str] = Counter()
        self._scores: dict[tuple[object, ...], float] = {}

    def __call__(self, request: dict[str, Any], datastore: Datastore) -> dict[str, Any] | None:
        models = tuple(self.served.get_segmenter().bundles)
        scores, budget = {}, MAX_NEW_SCORES_PER_REQUEST
        for image_id in datastore.get_unlabeled_images():
            path = self.served.studies.get_image_path(image_id)
            key = models, path, path.stat().st_ctime_ns
            if key not in self._scores and budget:
                self._scores[key] = self._compute_uncertainty(path)
                budget -= 1
            if key in self._scores:
                scores[image_id] = self._scores[key]
        if not scores:
            return None
        chosen = min(scores, key=lambda name: (self.offer_counts[name], -scores[name]))
        self.offer_counts[chosen] += 1
        return {"id": chosen, "uncertainty": scores[chosen]}

    def _compute_uncertainty(self, path: Path) -> float:
        try:
            with open_image(path) as file:
                return segment_frame(self.served.get_segmenter(), file).uncertainty
        except VesselError:
            return UNSUITABLE_SCORE
