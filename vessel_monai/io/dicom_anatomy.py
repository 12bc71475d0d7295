"""What a DICOM header states about the subject of the image."""

import re

from pydicom import uid

from vessel_monai.io.dicom_header import FrameHeader

# Any other value, such as OT, SC or the retired DS, leaves the decision to the image's content.
INFORMATIVE_MODALITIES = {
    "OP", "XA", "RF", "BDUS", "BMD", "CFM", "CR", "CT", "DMS", "DX", "ES", "FA", "GM", "IO",
    "IVOCT", "IVUS", "MG", "MR", "NM", "OCT", "OPM", "OPT", "OPTBSV", "OPTENF", "OPV", "PA", "PT",
    "PX", "RG", "RTDOSE", "RTIMAGE", "SEG", "SM", "TG", "US",
}  # fmt: skip
VOLUME_SOP_CLASSES = (uid.XRay3DAngiographicImageStorage, uid.XRay3DCraniofacialImageStorage)
# Values of Image Type in an ophthalmic photograph (PS3.3 C.8.17.2.1.4).
UNSUPPORTED_IMAGE_TYPES = {
    "FA": "a fluorescein angiogram",
    "ICG": "an indocyanine green angiogram",
    "MONTAGE": "a montage",
}
EYES = {"L": "left", "R": "right"}
# Context group 4207, with the former SNOMED RT codes.
CENTRING_BY_CODE = {
    **dict.fromkeys(("111900", "410434001", "R-1022A"), "macula"),
    **dict.fromkeys(("111901", "408734008", "R-10229"), "disc"),
}
# SNOMED CT and RT codes, whose meanings may be written in any language.
HEART_CODES = {"80891009", "T-32000", "41801008", "T-43000"}
CHEST_CODES = {"816094009", "51185008", "43799004", "T-D3000", "38266002", "T-D0010"}
HEART_TERMS = re.compile(
    "HEART|[CK]ORO|[CK]ARD|HERZ|COEUR|CORAZ|CUORE|VENTRIC|ATRIUM|CIRCUMFLEX|ANTERIOR DESC"
    r"|\b(LCA|RCA|LAD|LCX|LM|PCI|PTCA)\b"
)
# Regions that may hold the heart, and values that name no region.
NEUTRAL_TERMS = re.compile(
    "CHEST|THORAX|MEDIASTIN|BODY|UNKNOWN|UNSPECIFIED|UNDEFINED|OTHER|DEFAULT"
    r"|^(|NONE|N/?A|ANGIO\w*|VASCULAR|VESSEL|ARTERY|AORTA)$"
)


def read_modality(header: FrameHeader) -> str | None:
    modality = header.get_string("Modality")
    return modality if modality in INFORMATIVE_MODALITIES else None


def read_unsupported_type(header: FrameHeader) -> str | None:
    """What the image is, if no shipped model is for it although its modality may match."""
    is_volume = header.get_string("VolumetricProperties") == "VOLUME"
    if is_volume or header.get_string("SOPClassUID") in VOLUME_SOP_CLASSES:
        return "a 3-D volume"
    if read_modality(header) not in ("OP", None):
        return None
    values = header.get_strings("ImageType")
    return next((name for value, name in UNSUPPORTED_IMAGE_TYPES.items() if value in values), None)


def read_eye(header: FrameHeader) -> str | None:
    sides = (header.get_string(f"{level}Laterality") for level in ("Frame", "Image", ""))
    return EYES.get(next(filter(None, sides), ""))


def read_centring(header: FrameHeader) -> str | None:
    positions = header.get_items("RelativeImagePositionCodeSequence")
    return CENTRING_BY_CODE.get(positions[0].get_string("CodeValue")) if positions else None


def read_is_heart(header: FrameHeader) -> bool | None:
    """True if any attribute names the heart, False if one names another organ, or else None."""
    regions = [
        (item.get_string("CodeValue"), item.get_string("CodeMeaning"))
        for keyword in ("AnatomicRegionSequence", "PrimaryAnatomicStructureSequence")
        for item in header.get_items(keyword)
    ]
    regions.append(("", header.get_string("BodyPartExamined")))
    if any(code in HEART_CODES or HEART_TERMS.search(name) for code, name in regions):
        return True
    is_neutral = all(code in CHEST_CODES or NEUTRAL_TERMS.search(name) for code, name in regions)
    return None if is_neutral else False
