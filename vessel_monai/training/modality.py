"""The recipe of `inference/modality.onnx`.

python -m vessel_monai.training.modality DATA_DIRECTORY CHEST_XRAY_DIRECTORY OUT.onnx
"""

from collections import deque
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import skimage
import torch
import typer
from numpy.random import Generator
from torch import nn
from torch.utils.data import TensorDataset

from vessel_monai.datasets.labelled_set import LabelledDataset
from vessel_monai.imaging.intensity import to_unit_range
from vessel_monai.inference.modality import CLASSES, make_thumbnail, prepare_input
from vessel_monai.inference.onnx_export import export_network
from vessel_monai.io.image import downsample
from vessel_monai.io.reader import read_image
from vessel_monai.networks.blocks import conv_norm_relu
from vessel_monai.training import modality_examples as examples
from vessel_monai.training.optimizers import ConvMuon

# Patients of DeepDRiD, and images of FIVES, whose number is divisible by this are held out.
HOLD_OUT_EVERY = 5
# Examples per image, so that the small sets' devices are not outweighed.
REPEATS = {"CHASE_DB1": 8, "STARE": 10, "HRF": 8, "DCA1": 4, "ICA_NJ": 2}
CHEST_XRAY_COUNT = 400
# Inputs are cached as int8, in this many steps per unit.
QUANTIZATION = 40

type Example = tuple[str, np.ndarray]


def build_network() -> nn.Module:
    widths = (16, 32, 64, 80)
    layers = [conv_norm_relu(2, widths[0], kernel=4, stride=2), nn.MaxPool2d(2)]
    layers += [conv_norm_relu(a, b, stride=2) for a, b in pairwise(widths)]
    layers += [conv_norm_relu(widths[-1], widths[-1]), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(widths[-1], len(CLASSES)))


def list_training_images(data_directory: Path) -> dict[str, list[tuple[Path, int]]]:
    """For `fundus` and `coronary`, each image with its number of repeats."""
    photographs = sorted(data_directory.glob("DeepDRiD/regular-fundus-training/Images/*/*.jpg"))
    photographs += sorted(data_directory.glob("FIVES/train/Original/*.png"))
    angiograms = sorted(data_directory.glob("ARCADE/*/train/images/*.png"))
    images = {
        "fundus": [(p, 1) for p in photographs if int(p.name.split("_")[0]) % HOLD_OUT_EVERY],
        "coronary": [(path, 1) for path in angiograms],
    }
    for name, repeats in REPEATS.items():
        dataset = LabelledDataset(name, data_directory)
        samples = dataset.samples(["train", "validation"])
        images[dataset.manifest.kind] += [(sample.image, repeats) for sample in samples]
    return images


def generate_fundus_examples(
    images: list[tuple[Path, int]], random: Generator
) -> Iterator[Example]:
    recent_views: deque[np.ndarray] = deque(maxlen=6)
    for path, repeats in images:
        colour = to_unit_range(read_image(path, min_side=600).pixels)
        for _ in range(repeats):
            large = examples.mix_channels(colour, random)
            view = downsample(large, max(len(large) // 300, 1))
            recent_views.appendleft(view)
            yield "fundus", view
            for _ in range(3):
                yield "fundus", examples.augment(view, random)
            yield "fundus", examples.vary_exposure(examples.crop_retina(large, random), random)
            yield (
                "fluorescein",
                examples.augment(examples.simulate_fluorescein(view, random), random),
            )
            composite = examples.compose_views(list(recent_views), random).astype(np.float32)
            yield "montage", examples.vary_exposure(make_thumbnail(composite.clip(0, 1)), random)


def generate_coronary_examples(
    images: list[tuple[Path, int]], random: Generator
) -> Iterator[Example]:
    for path, repeats in images:
        view = make_thumbnail(read_image(path, grey=True).pixels)
        for _ in range(repeats):
            source = examples.simulate_subtraction(view, random) if random.random() < 0.1 else view
            yield "coronary", examples.augment(source, random, max_angle=30)
            # A viewer inverts the surround too; a detector's raw frame has it black.
            if random.random() < 0.5:
                yield "coronary", view
                yield "inverted_coronary", examples.augment(1 - source, random, max_angle=30)
            else:
                upright = view if random.random() < 0.4 else examples.augment(source, random, 30)
                yield "inverted_coronary", 1 - upright


def generate_other_examples(
    data_directory: Path, chest_xray_directory: Path, random: Generator
) -> Iterator[Example]:
    samples = sorted(Path(skimage.data.__file__).parent.glob("*.[pj][np]g"))
    scenes = [path for path in samples if path.stem not in ("retina", "microaneurysms")]
    chests = random.permutation(np.array(sorted(chest_xray_directory.rglob("*.png"))))
    labels = [
        sample.labels[0]
        for name in REPEATS
        for sample in LabelledDataset(name, data_directory).samples(["train"])[:12]
    ]
    sources = (scenes, 60, 180), (chests[:CHEST_XRAY_COUNT], 3, 10), (labels, 8, 180)
    for paths, repeats, max_angle in sources:
        for path in paths:
            pixels = to_unit_range(read_image(path, min_side=250).pixels)
            for _ in range(repeats):
                view = examples.mix_channels(pixels, random)
                view = 1 - view if random.random() < 0.2 else view
                yield "other", examples.augment(view, random, max_angle, aperture_fraction=0.1)
    for _ in range(500):
        yield "other", examples.augment(examples.generate_screenshot(random), random, 0, 0)
        # In a round aperture, noise is what an ungradable photograph looks like.
        yield "other", examples.augment(examples.generate_noise(random), random, 0, 0)


def generate_hard_examples(
    images: dict[str, list[tuple[Path, int]]], random: Generator
) -> Iterator[Example]:
    """Round angiograms and sharp retinal crops, in which the outline suggests the wrong class."""
    for path, _ in images["coronary"][::2]:
        view = make_thumbnail(read_image(path, grey=True).pixels)
        for _ in range(2):
            yield "coronary", examples.simulate_intensifier(view, random)
        negative = examples.simulate_intensifier(view, random)
        yield "inverted_coronary", (1 - negative) * ((negative > 0) | (random.random() < 0.7))
    for path in [path for path, repeats in images["fundus"] if repeats > 1]:
        colour = to_unit_range(read_image(path, min_side=1000).pixels)
        for _ in range(16):
            crop = examples.crop_retina(colour[..., 1], random)
            yield "fundus", examples.vary_exposure(crop, random)


def collect_examples(*generators: Iterator[Example]) -> TensorDataset:
    """Quantized network inputs and their class indices."""
    inputs, class_indices = [], []
    for name, pixels in chain(*generators):
        levels = np.rint(prepare_input(make_thumbnail(pixels)) * QUANTIZATION)
        inputs.append(levels.clip(-127, 127).astype(np.int8))
        class_indices.append(CLASSES.index(name))
    return TensorDataset(torch.from_numpy(np.stack(inputs)), torch.tensor(class_indices))


def fit_network(
    network: nn.Module, batch_sizes: dict[TensorDataset, int], steps: int, learning_rate: float
) -> None:
    """Each batch holds the given number of examples from each data set."""
    network.to(memory_format=torch.channels_last)
    optimizer = ConvMuon(network.parameters(), learning_rate, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 100, 1, 2 * (1 - step / steps))
    )
    for step in range(steps):
        parts = [data[torch.randint(len(data), (size,))] for data, size in batch_sizes.items()]
        inputs, class_indices = map(torch.cat, zip(*parts, strict=True))
        inputs = inputs.flip([axis for axis in (2, 3) if step & (axis - 1)])
        logits = network(inputs.contiguous(memory_format=torch.channels_last) / QUANTIZATION)
        loss = nn.functional.cross_entropy(logits, class_indices, label_smoothing=0.02)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()


def fine_tune_network(
    network: nn.Module, training_set: TensorDataset, images: dict[str, list[tuple[Path, int]]]
) -> None:
    hard_set = collect_examples(generate_hard_examples(images, np.random.default_rng(1)))
    torch.manual_seed(1)
    fit_network(network, {training_set: 22, hard_set: 10}, steps=800, learning_rate=0.003)


def train_classifier(data_directory: Path, chest_xray_directory: Path, output_path: Path) -> None:
    random, images = np.random.default_rng(0), list_training_images(data_directory)
    training_set = collect_examples(
        generate_other_examples(data_directory, chest_xray_directory, random),
        generate_coronary_examples(images["coronary"], random),
        generate_fundus_examples(images["fundus"], random),
    )
    torch.manual_seed(0)
    network = build_network()
    fit_network(network, {training_set: 32}, steps=6000, learning_rate=0.006)
    fine_tune_network(network, training_set, images)
    export_network(network, channels=2, path=output_path)


if __name__ == "__main__":
    typer.run(train_classifier)
