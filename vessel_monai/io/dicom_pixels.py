"""The frames of a DICOM file's pixel data, decoded one at a time by pydicom.

`pydicom.pixels.pixel_array` parses the header again for each frame, and when asked for one frame
it trusts Number of Frames and the declared VR encoding, which real files get wrong.
"""

import io
import struct
from typing import IO, Any

import numpy as np
import pydicom
from pydicom import encaps, uid
from pydicom.datadict import keyword_for_tag
from pydicom.pixels import as_pixel_options, get_decoder

from vessel_monai.core.errors import VesselError
from vessel_monai.io.dicom_codecs import select_plugin
from vessel_monai.io.dicom_header import FrameHeader

PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
PIXEL_VRS = (b"OB", b"OW", b"OF", b"OD", b"UN")
UNDEFINED_LENGTH = 0xFFFFFFFF
# The first bytes of a JPEG or JPEG-LS codestream, a JPEG 2000 codestream and a JP2 file.
FRAME_SIGNATURES = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP")


class PixelData:
    """`file` must be where `dcmread(stop_before_pixels=True)` left it.

    Attributes:
        frame_count: the number that the header declares, or that the data holds if that is more.
    """

    def __init__(self, dataset: pydicom.Dataset, file: IO[bytes]) -> None:
        self._syntax = dataset.file_meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian
        try:
            get_decoder(self._syntax)
        except NotImplementedError as error:
            name = self._syntax.name if self._syntax.type else "a private transfer syntax"
            raise VesselError(f"DICOM pixels in {name} cannot be decoded") from error
        declared_count = max(int(FrameHeader(dataset).get_number("NumberOfFrames") or 1), 1)
        description = dataset.group_dataset(0x0028)
        description.pop("NumberOfFrames", None)
        description.update(dataset.group_dataset(0x7FE0))
        self._options: dict[str, Any] = as_pixel_options(description)
        if self._options["samples_per_pixel"] > 1:
            self._options.setdefault("planar_configuration", 0)
        self._file, length = self._locate_value(file)
        self._start = self._file.tell()
        if length == UNDEFINED_LENGTH:
            self._stored_count = self._count_encapsulated_frames(declared_count)
        else:
            self._stored_count = self._count_native_frames(length, declared_count)
        self.frame_count = max(declared_count, self._stored_count)

    def decode_frame(self, frame: int) -> tuple[np.ndarray, str]:
        """The stored values and their photometric interpretation."""
        if frame >= self._stored_count:
            raise EOFError
        self._file.seek(self._start)
        options: dict[str, Any] = self._options | {"number_of_frames": self._stored_count}
        pixels, properties = get_decoder(self._syntax).as_array(
            self._file,  # type: ignore[arg-type]
            index=frame,
            raw=True,
            decoding_plugin=select_plugin(self._syntax, self._options.get("bits_stored", 0)),
            **options,
        )
        return pixels, str(properties["photometric_interpretation"])

    def _locate_value(self, file: IO[bytes]) -> tuple[IO[bytes], int]:
        """A stream at the first byte of the pixel data's value, and the value's length."""
        if self._syntax.is_deflated:
            file.seek(0)
            dataset = pydicom.dcmread(file, force=True)
            element = next(dataset[keyword] for keyword in PIXEL_KEYWORDS if keyword in dataset)
            self._options["pixel_keyword"] = element.keyword
            return io.BytesIO(element.value), len(element.value)
        order = "<" if self._syntax.is_little_endian else ">"
        group, number, field = struct.unpack(f"{order}HH4s", file.read(8))
        self._options["pixel_keyword"] = keyword_for_tag(group << 16 | number)
        if field[:2] in PIXEL_VRS and field[2:] == b"\0\0":
            self._options["pixel_vr"] = field[:2].decode()
            field = file.read(4)
        return file, struct.unpack(f"{order}L", field)[0]

    def _count_native_frames(self, length: int, declared_count: int) -> int:
        options = self._options
        frame_bits = options["rows"] * options["columns"] * options["bits_allocated"]
        frame_bits *= options["samples_per_pixel"]
        holds_declared_frames = 8 * length >= declared_count * frame_bits
        # Some programs decompress the pixels and keep the attributes of the compressed ones.
        if self._syntax.is_encapsulated:
            if not holds_declared_frames:
                raise EOFError
            self._syntax = uid.ExplicitVRLittleEndian
        if options["photometric_interpretation"] == "YBR_FULL_422":
            if holds_declared_frames:
                options["photometric_interpretation"] = "YBR_FULL"
            else:
                frame_bits = frame_bits * 2 // 3
        return int(8 * length // frame_bits)

    def _count_encapsulated_frames(self, declared_count: int) -> int:
        if not self._syntax.is_encapsulated:
            raise VesselError(
                f"the DICOM pixels are compressed, but declared as {self._syntax.name}"
            )
        file: Any = self._file
        if offsets := encaps.parse_basic_offsets(file):
            return len(offsets)
        fragment_count, fragment_offsets = encaps.parse_fragments(file)
        if self._syntax == uid.RLELossless or fragment_count == declared_count:
            return fragment_count
        frame_count = 0
        for offset in fragment_offsets:
            file.seek(offset + 8)
            frame_count += file.read(6).startswith(FRAME_SIGNATURES)
        return frame_count
