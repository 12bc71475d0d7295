"""Image file extensions. They select files; the format is detected from the content."""

import re

IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jpe|jfif|png|tiff?|bmp|p[pgbn]m|gif|webp|jp2|j2k|jpx|dcm|dicom|nii)(\.gz)?$",
    re.IGNORECASE,
)


def has_image_suffix(name: str) -> bool:
    # macOS leaves a "._" file of attributes beside each file on a non-Apple file system.
    return bool(IMAGE_SUFFIX.search(name)) and not name.startswith("._")


def strip_image_suffix(name: str) -> str:
    """The name without an image's extension. Other dots stay: DICOM names are full of them."""
    return IMAGE_SUFFIX.sub("", name) or name
