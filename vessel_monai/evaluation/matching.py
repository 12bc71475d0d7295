"""Finds each sample's prediction among files or rows that are named after their images."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from vessel_monai.core.errors import VesselError
from vessel_monai.datasets.labelled_set import Sample
from vessel_monai.datasets.pairing import NAME_SUFFIX, strip_channel_number
from vessel_monai.io.names import strip_image_suffix


def match_samples[T](
    entries: Iterable[tuple[str, T]], samples: Sequence[Sample], others: Sequence[Sample] = ()
) -> dict[str, T]:
    """By sample name, the item of the entry whose path is named after it.

    Among equal file names, the one whose directories agree best is chosen. An entry is not
    chosen if it agrees better with one of `others`, the samples of the other splits.
    """
    entries_by_stem: defaultdict[str, list[tuple[str, T]]] = defaultdict(list)
    for path, item in entries:
        entries_by_stem[_get_stem(path)].append((path, item))
    stems = sorted(entries_by_stem)
    names_by_stem = defaultdict(list)
    for sample in (*samples, *others):
        names_by_stem[_get_stem(sample.name)].append(sample.name)

    def find_stems(stem: str) -> list[str]:
        if stem in entries_by_stem:
            return [stem]
        longer = stems[bisect.bisect(stems, stem) : bisect.bisect(stems, stem + "\U0010ffff")]
        return [s for s in longer if NAME_SUFFIX.match(s, len(stem)) and s not in names_by_stem]

    result: dict[str, T] = {}
    owners: dict[str, list[tuple[str, T]]] = {}
    for stem in dict.fromkeys(_get_stem(sample.name) for sample in samples):
        found = find_stems(stem) or find_stems(strip_channel_number(stem))
        candidates = [entry for each in found for entry in entries_by_stem[each]]
        owners |= _assign_entries(candidates, names_by_stem[stem])
    used: dict[str, str] = {}
    for sample in samples:
        assigned = owners[sample.name]
        if len(assigned) != 1:
            listed = ", ".join(path for path, _ in assigned[:5]) or "none"
            raise VesselError(f"expected one mask named after {sample.name}, found {listed}")
        path, result[sample.name] = assigned[0]
        if used.setdefault(path, sample.name) != sample.name:
            raise VesselError(
                f"{path} matches both {used[path]} and {sample.name}: "
                "put the masks in subdirectories named like those of the images"
            )
    return result


def _assign_entries[T](
    entries: Sequence[tuple[str, T]], names: Sequence[str]
) -> dict[str, list[tuple[str, T]]]:
    """For each name, its best entries among those that no other name agrees with better."""
    directories = [_get_directories(name) for name in names]
    ranked: dict[str, list[tuple[tuple[int, int], tuple[str, T]]]] = {name: [] for name in names}
    # Only a directory that some of the names lack can tell them apart.
    common = set.intersection(*map(set, directories))
    indices_by_directory = defaultdict(list)
    for index, parts in enumerate(directories):
        for part in set(parts) - common:
            indices_by_directory[part].append(index)
    for entry in entries:
        parts = _get_directories(entry[0])
        indices = {i for part in parts for i in indices_by_directory.get(part, ())}
        if not indices:  # It belongs to the names with the fewest directories, if to any.
            fewest = min(map(len, directories))
            indices = {i for i, own in enumerate(directories) if len(own) == fewest}
        agreements = {i: _measure_agreement(parts, directories[i]) for i in indices}
        best = max(agreements.values())
        for index, agreement in agreements.items():
            if agreement == best:
                ranked[names[index]].append((agreement, entry))
    return {
        name: [entry for agreement, entry in found if agreement == max(a for a, _ in found)]
        for name, found in ranked.items()
    }


def _measure_agreement(first: Sequence[str], second: Sequence[str]) -> tuple[int, int]:
    """The lengths of the common ending, then of the intersection, of two lists of directories."""
    pairs = enumerate(zip(reversed(first), reversed(second), strict=False))
    ending = next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
    return ending, len(set(first) & set(second))


def _get_directories(path: str) -> tuple[str, ...]:
    return PurePosixPath(path.replace("\\", "/").casefold()).parts[:-1]


def _get_stem(path: str) -> str:
    name = PurePosixPath(path.replace("\\", "/")).name
    return strip_image_suffix(strip_image_suffix(name)).casefold()
