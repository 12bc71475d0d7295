"""`vessel-monai data`."""

import io
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from vessel_monai.cli.options import DataDir, Manifest
from vessel_monai.core.errors import VesselError

MAX_THREAD_COUNT = 4

app = Typer(no_args_is_help=True, help="Check a downloaded set, or describe your own.")


@app.command("check")
def check_dataset(
    manifest: Manifest,
    data_dir: DataDir = None,
    split: Annotated[
        Literal["train", "validation", "test"] | None, Option(help="Default: all.")
    ] = None,
) -> None:
    """Name each missing, unreadable or inverted file of a set, and a wrong size or modality."""
    from vessel_monai.datasets.labelled_set import LabelledDataset
    from vessel_monai.evaluation.modality_check import detect_modality
    from vessel_monai.inference.devices import count_usable_cores

    dataset = LabelledDataset(manifest, data_dir)
    name, stated = dataset.manifest.name, dataset.manifest.kind
    samples = dataset.samples([split]) if split else dataset.samples()
    with ThreadPoolExecutor(min(count_usable_cores(), MAX_THREAD_COUNT)) as pool:
        by_sample = pool.map(lambda sample: list(dataset.find_problems(sample)), samples)
        problems = [problem for found in by_sample for problem in found]
    detected = detect_modality([sample.image for sample in samples])
    if detected not in (None, stated):
        problems.append(
            f'{name}: its kind is {stated}, but the images are {detected}; set "kind": "{detected}"'
        )
    splits = ", ".join(f"{n} {split}" for split, n in Counter(s.split for s in samples).items())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    print(*problems, f"{name} ({splits}): {len(problems) or 'no'} problems", sep="\n")
    if problems and dataset.manifest.home:
        print(f"The set comes from {dataset.manifest.home}")
    raise Exit(1 if problems else 0)


@app.command("init")
def write_manifest(
    directory: Annotated[
        Path, Argument(help="Your set's directory; manifest.json is written there.")
    ],
    images: Annotated[
        Path | None, Option(help="The images' directory, from DIRECTORY. Default: images.")
    ] = None,
    labels: Annotated[
        Path | None, Option(help="The labels' directory, from DIRECTORY. Default: labels.")
    ] = None,
    kind: Annotated[
        Literal["fundus", "coronary"] | None, Option(help="Default: detected from the images.")
    ] = None,
    person: Annotated[
        str | None, Option(metavar="REGEX", help="Finds the person in a name, to split by person.")
    ] = None,
    classes: Annotated[
        str | None,
        Option(metavar="NAMES", help="Names a class map's values: artery,vein or 1=artery,2=vein."),
    ] = None,
    merge_classes: Annotated[
        bool, Option("--merge-classes", help="Read all classes as one vessel mask.")
    ] = False,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Write the manifest here instead.")
    ] = None,
) -> None:
    """Write a manifest for your own images and labels, with random splits."""
    from vessel_monai.datasets import manifest as schema
    from vessel_monai.datasets.classes import build_output, find_class_values
    from vessel_monai.datasets.pairing import pair_files
    from vessel_monai.datasets.user_manifest import build_cases, decode_name
    from vessel_monai.evaluation.modality_check import detect_modality
    from vessel_monai.io.atomic import write_json

    out = out or directory / "manifest.json"
    if out.exists():
        raise VesselError(f"{out} exists already")
    if classes and merge_classes:
        raise VesselError("give either --classes or --merge-classes")
    is_nnunet = (directory / "imagesTr").is_dir() and not (directory / "images").is_dir()
    image_directory = directory / (images or ("imagesTr" if is_nnunet else "images"))
    label_directory = directory / (labels or ("labelsTr" if is_nnunet else "labels"))
    pairs, unpaired = pair_files(image_directory, label_directory)
    cases = build_cases(pairs, out.parent, image_directory, person)
    messages = [f"{path}: no partner, left out" for path in unpaired]

    detected = detect_modality(sorted(pairs))
    if not kind:
        reason = "detected from the images" if detected else "the default; see --kind"
        messages.append(f"Kind: {detected or 'fundus'} ({reason})")
    values = [] if merge_classes else find_class_values(pairs.values())
    if classes and not values:
        raise VesselError("--classes needs labels with several values, but these are binary masks")
    outputs = [build_output(values, classes)] if values else []
    for output in outputs:
        groups = output.values | {"unlabelled": output.unlabelled}
        listed = ", ".join(f"{value}={name}" for name, found in groups.items() for value in found)
        messages.append(f"Classes: {listed} (see --classes and --merge-classes)")

    manifest = schema.Manifest(
        format=2 if outputs else 1,
        name=decode_name(out.parent.resolve().name),
        kind=kind or detected or "fundus",
        outputs=outputs,
        splits=f"At random, by {'person' if person else 'image'}.",
        cases=cases,
    )
    write_json(out, schema.dump_manifest(manifest))
    print(*messages, f"Wrote {out}", sep="\n", file=sys.stderr)
    check_dataset(str(out))
