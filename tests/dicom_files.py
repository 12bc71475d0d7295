"""Builders for DICOM headers and encodings that `write_dicom` does not cover."""

import pydicom
from pydicom.encaps import encapsulate


def build_item(**attributes):
    item = pydicom.Dataset()
    item.update(attributes)
    return item


def build_groups(**macros):
    """One item of a functional groups sequence, from a dictionary of attributes for each macro."""
    return build_item(**{name: [build_item(**values)] for name, values in macros.items()})


def build_code(value, meaning, scheme="SCT"):
    return [build_item(CodeValue=value, CodeMeaning=meaning, CodingSchemeDesignator=scheme)]


def edit_dicom(path, **attributes):
    """Set attributes, or delete those that are None."""
    dataset = pydicom.dcmread(path)
    for keyword, value in attributes.items():
        if value is None:
            dataset.pop(keyword, None)
        else:
            setattr(dataset, keyword, value)
    dataset.save_as(path)
    return path


def encapsulate_frames(path, codestreams, syntax, implicit_vr=False, **options):
    """Replace the pixel data with compressed frames."""
    dataset = pydicom.dcmread(path)
    dataset.PixelData = encapsulate([bytes(stream) for stream in codestreams], **options)
    dataset["PixelData"].VR = "OB"
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(
        path, dataset, implicit_vr=implicit_vr, little_endian=True, force_encoding=True
    )
    return path
