"""The merged picture of a Photoshop file, PSD or PSB, after Adobe's file format specification. Layers are not read."""

import io
import struct

import imagecodecs
import numpy as np
from PIL import Image

from cbir.errors import ImageError
from cbir.images.pixels import from_channels, to_8_bits
from cbir.images.readers import Decoded, Metadata, OpenFile, Reader
from cbir.images.readers.containers import IPTC_RESOURCE, exif_tags, photoshop_resources, read_exactly

# A duotone is shown as its grey, and a multichannel file as its first channel.
_MODES = {0: "1", 1: "L", 2: "P", 3: "RGB", 4: "CMYK", 7: "L", 8: "L", 9: "LAB"}
_DTYPE_BY_DEPTH = {1: "u1", 8: "u1", 16: ">u2", 32: ">f4"}
# The numbers of image resources.
_PROFILE, _TRANSPARENT_INDEX, _VERSION_INFO, _EXIF, _XMP = 1039, 1047, 1057, 1058, 1060
_MERGED_TRANSPARENCY = (b"Mtrn", b"Mt16", b"Mt32")
_RAW, _PACK_BITS = 0, 1
_PALETTE_BYTES = 3 * 256
_GAMMA = 2.2


class Psd(Reader):
    def __init__(self, file: OpenFile) -> None:
        self._stream, self._name = file.stream, file.name
        version, self._channels, height, width, self._depth, mode = struct.unpack(">4xH6xHIIHH", self._read(26))
        if mode not in _MODES or self._depth not in _DTYPE_BY_DEPTH:
            raise ValueError(f"Photoshop mode {mode} with {self._depth} bits")
        self.size, self._mode = (width, height), _MODES[mode]
        self._length_factor = version  # some lengths take twice the bytes in a PSB
        self._palette = self._read(self._number(4))
        self._resources = photoshop_resources(self._read(self._number(4)))
        length = self._number(4 * self._length_factor)
        self._layers = range(self._stream.tell(), self._stream.tell() + length)
        if self._layers.stop > self._stream.seek(0, io.SEEK_END):
            raise ValueError("the file is truncated")
        if self._channels < Image.getmodebands(self._mode) or (self._mode == "1") != (self._depth == 1):
            raise ValueError(f"Photoshop mode {mode} with {self._channels} channels of {self._depth} bits")
        if self._mode == "P" and len(self._palette) != _PALETTE_BYTES:
            raise ValueError("its palette is missing")

    def decode(self) -> Decoded:
        if self._layers and self._resources.get(_VERSION_INFO, b"")[4:5] == b"\0":
            raise ImageError(self._name, 'it holds only layers; save it with "Maximize Compatibility"')
        colours = Image.getmodebands(self._mode)
        has_alpha = self._mode in ("L", "RGB") and self._channels > colours and self._is_transparent()
        planes = self._planes(colours + has_alpha)
        if self._mode == "1":
            return Decoded(Image.frombytes("1", self.size, planes.tobytes(), "raw", "1;I"))
        if self._depth == 32:  # linear light, which its profile describes only until it is encoded here
            planes = planes.clip(0, 1)
            planes[:colours] **= 1 / _GAMMA
        channels = [to_8_bits(plane, {8: 255, 16: 65535, 32: 1}[self._depth]) for plane in planes]
        if self._mode == "P":
            image = Image.fromarray(channels[0])
            image.putpalette(np.frombuffer(self._palette, np.uint8).reshape(3, 256).T.tobytes())
            if _TRANSPARENT_INDEX in self._resources:
                image.info["transparency"] = int.from_bytes(self._resources[_TRANSPARENT_INDEX])
        elif self._mode == "CMYK":
            image = from_channels("CMYK", [~channel for channel in channels])  # zero is full ink
        else:
            image = from_channels(self._mode + "A" * has_alpha, channels)
        if self._depth != 32:
            image.info["icc_profile"] = self._resources.get(_PROFILE)
        return Decoded(image)

    def metadata(self) -> Metadata:
        xmp, iptc, exif = (self._resources.get(number, b"") for number in (_XMP, IPTC_RESOURCE, _EXIF))
        return Metadata(xmp, iptc, exif_tags(exif), more=True)

    def _read(self, length: int) -> bytes:
        return read_exactly(self._stream, length)

    def _number(self, length: int) -> int:
        return int.from_bytes(self._read(length))

    def _is_transparent(self) -> bool:
        """Tell whether the first channel after the colours is transparency, and not a saved selection or an ink."""
        if not self._layers:
            return False
        self._stream.seek(self._layers.start)
        if self._number(4 * self._length_factor):
            return self._number(2) >= 0x8000  # a negative count of layers says so
        self._stream.seek(self._number(4), io.SEEK_CUR)  # deep files have a mask, then a tagged block that says so
        return self._stream.read(8)[4:] in _MERGED_TRANSPARENCY

    def _planes(self, count: int) -> np.ndarray:
        width, height = self.size
        self._stream.seek(self._layers.stop)
        compression, row_bytes = self._number(2), (width * self._depth + 7) // 8
        if compression == _RAW:
            content = self._stream.read(count * height * row_bytes)
        elif compression == _PACK_BITS:
            length_bytes = 2 * self._length_factor
            lengths = np.frombuffer(self._read(self._channels * height * length_bytes), f">u{length_bytes}")
            content = bytes(imagecodecs.packbits_decode(self._stream.read(int(lengths[: count * height].sum()))))
        else:
            raise ValueError(f"Photoshop compression {compression}")
        if len(content) != count * height * row_bytes:
            raise ValueError("the file is truncated")
        return np.frombuffer(content, _DTYPE_BY_DEPTH[self._depth]).reshape(count, height, -1)
