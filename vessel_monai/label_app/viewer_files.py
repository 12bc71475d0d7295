"""Images as viewers built on ITK, such as 3D Slicer, read and write them."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK

from vessel_monai.core.errors import VesselError
from vessel_monai.imaging.intensity import to_unit_range
from vessel_monai.io import png
from vessel_monai.io.atomic import write_bytes
from vessel_monai.io.image import check_size
from vessel_monai.io.raster import RasterFile
from vessel_monai.io.reader import open_image, read_image

ITK_ONLY_SUFFIXES = (".nrrd", ".mha")
VOLUME_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")
SUFFIXES_BY_FORMAT = {"JPEG": (".jpg", ".jpeg"), "PNG": (".png",), "TIFF": (".tif", ".tiff")}


def get_viewable_path(path: Path, cache_directory: Path) -> Path:
    """The file itself where ITK shows it on our pixel grid, and otherwise an upright PNG of it."""
    with open_image(path) as file:
        if isinstance(file, RasterFile):
            suffixes = SUFFIXES_BY_FORMAT.get(file.image.format or "", ())
            is_plain = (
                path.suffix.lower() in suffixes and file.is_upright and file.image.mode != "CMYK"
            )
        else:
            is_plain = file.nifti_header is not None
    header = read_header(path) if is_plain else None
    if header and header.GetDimension() <= 3:
        return path
    copy = cache_directory / f"{hash_file_versions(path)}.png"
    if not copy.is_file():
        pixels = read_image(path).pixels
        if pixels.dtype.kind == "f":
            pixels = np.rint(to_unit_range(pixels) * 65535).astype(np.uint16)
        write_bytes(copy, png.encode_image(pixels))
    return copy


def hash_file_versions(*paths: Path) -> str:
    """A cache key that changes with any of the files."""
    versions = [(path, path.stat().st_ctime_ns) for path in paths]
    return hashlib.sha256(repr(versions).encode()).hexdigest()[:24]


@contextmanager
def convert_upload(path: Path) -> Iterator[Path]:
    """`path`, or for a format that only ITK reads, a temporary NIfTI file of equal geometry."""
    if not path.name.lower().endswith(ITK_ONLY_SUFFIXES):
        yield path
        return
    with TemporaryDirectory() as directory:
        converted = Path(directory, "upload.nii.gz")
        SimpleITK.WriteImage(read_volume(path), converted, useCompression=True)
        yield converted


def read_volume(path: Path) -> SimpleITK.Image:
    """An image or a label of one slice, as a 3-D image."""
    header = read_header(path)
    if header is None:
        raise VesselError("the file is damaged, or not in the format of its extension")
    sides = [side for side in header.GetSize() if side != 1]
    if len(sides) > 2 or header.GetDimension() > 3:
        size = " x ".join(map(str, header.GetSize()))
        raise VesselError(f"the volume has {size} voxels, expected one slice")
    check_size(*(*sides, 1, 1)[:2])
    try:
        image = header.Execute()
    except RuntimeError as error:
        raise VesselError("the file is truncated or damaged") from error
    return SimpleITK.JoinSeries(image) if image.GetDimension() == 2 else image


def read_grid(viewable: Path, shape: tuple[int, int]) -> SimpleITK.Image:
    """An empty 3-D image with the geometry that a viewer gives the file `viewable`."""
    header = read_header(viewable)
    grid = SimpleITK.Image(header.GetSize() if header else shape[::-1], SimpleITK.sitkUInt8)
    if header:
        # This includes a photograph's dots per inch, which Slicer takes for its spacing.
        grid.SetSpacing(header.GetSpacing())
        grid.SetOrigin(header.GetOrigin())
        grid.SetDirection(header.GetDirection())
    return SimpleITK.JoinSeries(grid) if grid.GetDimension() == 2 else grid


def write_volume(classes: np.ndarray, path: Path, viewable: Path) -> None:
    """A class map as a volume of one slice that lies on the file `viewable`."""
    grid = read_grid(viewable, classes.shape)
    if grid.GetNumberOfPixels() != classes.size:
        raise VesselError("ITK reads the image at another size; ask for result_extension .png")
    volume = SimpleITK.GetImageFromArray(classes.reshape(grid.GetSize()[::-1]), isVector=False)
    volume.CopyInformation(grid)
    SimpleITK.WriteImage(volume, path, useCompression=True, compressionLevel=1)


def map_corners(volume: SimpleITK.Image, grid: SimpleITK.Image) -> np.ndarray:
    """The continuous indices in `grid` of the first voxel of `volume` and of each axis's last."""
    corners = [[0, 0, 0], *np.diag(np.subtract(volume.GetSize(), 1)).tolist()]
    points = map(volume.TransformIndexToPhysicalPoint, corners)
    return np.array([grid.TransformPhysicalPointToContinuousIndex(point) for point in points])


def is_same_image(first: Path, second: Path) -> bool:
    """Whether a viewer shows both alike, allowing for the rounding of JPEG decoders."""
    images = [to_unit_range(read_image(path, grey=True).pixels) for path in (first, second)]
    if images[0].shape != images[1].shape or np.abs(images[0] - images[1]).mean() > 1 / 255:
        return False
    grid, other = (read_grid(path, images[0].shape) for path in (first, second))
    return bool(np.allclose(map_corners(other, grid), map_corners(grid, grid), atol=0.1))


def read_header(path: Path) -> SimpleITK.ImageFileReader | None:
    # SimpleITK aborts the process on a name that is not valid Unicode.
    if str(path) != str(path).encode(errors="replace").decode():
        return None
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError:
        return None
    return reader
