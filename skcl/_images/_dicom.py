"""DICOM files, by way of pydicom."""

from typing import IO, Any

import numpy as np
from PIL import Image

from skcl._images._limits import alone_if_large, check_size
from skcl._images._reading import Reading
from skcl._images._rgb import finished
from skcl._images._scaling import Raster, as_eight_bits, raster_of

_DEFLATED = b"1.2.840.10008.1.2.1.99"  # all of such a file is unpacked before its size can be read


def _grey(frames: list[np.ndarray], header: Any, reading: Reading) -> Raster:
    """Rescale to the modality's units, and apply the file's window unless a range is given."""
    from pydicom.pixels import apply_modality_lut, apply_voi_lut

    bands, own_range = [apply_modality_lut(frame, header) for frame in frames], None
    has_window = header.get("VOILUTSequence") or header.get("WindowWidth")
    if has_window and isinstance(reading.value_range, str):
        with np.errstate(over="ignore"):
            black, white = apply_voi_lut(np.array([-(1 << 30), 1 << 30]), header).tolist()
        bands, own_range = [apply_voi_lut(band, header) for band in bands], (black, white)
    is_inverted = header.PhotometricInterpretation == "MONOCHROME1"
    return Raster(bands, is_inverted=is_inverted, own_range=own_range)


def read_dicom(file: IO[bytes], reading: Reading) -> Image.Image:
    try:
        from pydicom import dcmread
        from pydicom.pixels import apply_color_lut, pixel_array
    except ImportError as error:
        raise ValueError('it is DICOM, which needs pydicom: pip install "skcl[dicom]"') from error
    if _DEFLATED in file.read(1024):
        raise ValueError("it is deflated DICOM; save it with another transfer syntax")
    file.seek(0)
    header = dcmread(file, stop_before_pixels=True)
    if "Rows" not in header:
        raise ValueError("it is DICOM without an image")

    width, height, n_frames = header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1)
    check_size(width, height, width * height * header.SamplesPerPixel * header.BitsAllocated // 8)
    with alone_if_large(width, height):
        if header.PhotometricInterpretation.startswith("MONOCHROME"):
            places = reading.chosen(n_frames, "DICOM frames", most_unasked=1)
            raster = _grey([pixel_array(file, index=place) for place in places], header, reading)
        elif n_frames > 1:
            raise ValueError(f"it is a DICOM film of {n_frames} frames; save one of them as a file")
        else:
            colours = pixel_array(file, index=0)
            if header.PhotometricInterpretation == "PALETTE COLOR":
                colours = apply_color_lut(colours, header)
            raster = raster_of(colours, reading)
        return finished(as_eight_bits(raster, reading), reading)
