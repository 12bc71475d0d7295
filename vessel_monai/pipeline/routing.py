"""The choice of a model, and of a polarity, for each image."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from vessel_monai.core.errors import UnsuitableError, VesselError
from vessel_monai.core.resources import BUNDLES
from vessel_monai.inference.bundle import Bundle
from vessel_monai.inference.export_record import ExportRecord
from vessel_monai.inference.predictors import load_predictor
from vessel_monai.inference.segmentation import Predictor
from vessel_monai.io.image import LoadedImage
from vessel_monai.io.image_file import ImageFile
from vessel_monai.pipeline.content import ImageContent

MODALITY_BY_DICOM_CODE = {"OP": "fundus", "XA": "coronary", "RF": "coronary"}
DESCRIPTIONS = {"fundus": "a fundus photograph", "coronary": "an angiogram"}
NEITHER = "neither a fundus photograph nor an angiogram"
NO_MODEL = "no model is for that"
# Skipping a valid image is the worse error, so between these it gets a mask and a warning.
SKIP_PROBABILITY, WARNING_PROBABILITY = 0.15, 0.6
SAMPLED_FRAME_COUNT = 7


class Choice(NamedTuple):
    bundle: Bundle
    warnings: list[str]
    invert: bool = False

    def prepare(self, image: LoadedImage) -> LoadedImage:
        """`image` with the polarity that the models and the measurements expect."""
        return image.invert() if self.invert else image


class Segmenter:
    """With one bundle, every image goes to it, with a warning where it is unsuitable.

    With the default bundle of each modality, an image goes to one of them by its header or its
    content, or raises `UnsuitableError`.
    """

    def __init__(self, bundles: Sequence[Bundle], device: str, threads: int) -> None:
        self.bundles = bundles
        self.chooses = len(bundles) > 1
        self.device = device
        self.threads = threads
        self._predictors: dict[Bundle, Predictor] = {}

    def predictor(self, bundle: Bundle) -> Predictor:
        if bundle not in self._predictors:
            self._predictors[bundle] = load_predictor(bundle, self.device, self.threads)
        return self._predictors[bundle]

    def read(self, file: ImageFile, frame: int = 0) -> LoadedImage:
        """A frame with the colour and resolution that any of the bundles needs."""
        if self.chooses and file.dicom_modality not in (None, *MODALITY_BY_DICOM_CODE):
            raise UnsuitableError(f"{NEITHER}: its DICOM modality is {file.dicom_modality}")
        if self.chooses and file.unsupported_type:
            raise UnsuitableError(f"its header says it is {file.unsupported_type}: {NO_MODEL}")
        return file.read(frame, *self._read_options)

    def choose(self, images: Sequence[LoadedImage], file: ImageFile | None = None) -> Choice:
        """For one image, or for several frames of one cine."""
        dicom_code = file.dicom_modality if file else None
        stated_modality = MODALITY_BY_DICOM_CODE.get(dicom_code or "")
        content = ImageContent(images)
        if self.chooses:
            modality = stated_modality or content.modality
            bundle = next(bundle for bundle in self.bundles if bundle.modality == modality)
        else:
            bundle = self.bundles[0]
        unsupported_type = content.unsupported_type if bundle.modality == "fundus" else None
        probability = content.get_probability(bundle.modality)
        if self.chooses and unsupported_type:
            raise UnsuitableError(f"it looks like {unsupported_type}: {NO_MODEL}")
        if self.chooses and not stated_modality and probability < SKIP_PROBABILITY:
            rejection = content.rejection_reason
            raise UnsuitableError(
                f"{NEITHER}: {rejection}" if rejection else f"it looks like {NEITHER}"
            )

        reason = None
        if bundle.modality and dicom_code and stated_modality != bundle.modality:
            reason = f"its DICOM modality is {dicom_code}"
        elif bundle.modality and file and file.unsupported_type:
            reason = f"its header says it is {file.unsupported_type}"
        elif unsupported_type:
            reason = f"it looks like {unsupported_type}"
        elif probability < WARNING_PROBABILITY:
            reason = content.rejection_reason or "it does not look like one"
        warnings = list(file.warnings) if file else []
        if reason:
            expected = DESCRIPTIONS.get(bundle.modality or "", "an image of vessels")
            warnings.append(f"may not be {expected}: {reason}")
        has_bright_vessels = content.has_bright_vessels(bundle.modality)
        # A user's own model may have been trained on bright vessels.
        is_shipped = bundle.root.parent == BUNDLES
        if has_bright_vessels and not is_shipped:
            warnings.append("the vessels are bright, which is right only if the model expects that")
        return Choice(bundle, warnings, invert=has_bright_vessels and is_shipped)

    def choose_for_file(self, file: ImageFile) -> Choice:
        """A cine is classified once, by evenly spaced frames."""
        images = []
        step = file.frames / SAMPLED_FRAME_COUNT
        for frame in sorted({int((index + 0.5) * step) for index in range(SAMPLED_FRAME_COUNT)}):
            with suppress(VesselError):  # A damaged frame gets its own row.
                images.append(self.read(file, frame))
        return self.choose(images or [self.read(file)], file)

    @cached_property
    def _read_options(self) -> tuple[bool, int | None]:
        """`grey` and `min_side` that serve every bundle, so that an image is decoded once."""
        readers = [
            self._predictors.get(bundle) or ExportRecord.read(bundle) or self.predictor(bundle)
            for bundle in self.bundles
        ]
        min_sides = [reader.min_side for reader in readers if reader.min_side is not None]
        min_side = max(min_sides) if len(min_sides) == len(readers) else None
        return all(reader.grey for reader in readers), min_side
