"""The Python calls on a directory's images: INPUT OUTPUT MODEL [many]."""

import sys
from pathlib import Path

import vessel_monai
from vessel_monai.io.png import encode_mask

source, out, model, *many = sys.argv[1:]
paths = sorted(Path(source).iterdir())
if many:
    results = vessel_monai.segment_many(paths, model)
else:
    results = (vessel_monai.segment(path, model) for path in paths)
for path, result in zip(paths, results, strict=True):
    Path(out, f"{path.stem}.png").write_bytes(encode_mask(result.mask))
