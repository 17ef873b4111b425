"""The formats that Pillow's plugins read as they are.

A plugin is called directly. `Image.open` would apply the host program's limit on pixels, which is by default below a
phone's photos, and which cannot be lifted for one thread.
"""

import math
import pkgutil

from PIL import ImageFile

from cbir.images.readers import Decoded, Metadata, OpenFile, OtherFormatError, Reader, loaded
from cbir.images.readers.containers import exif_tags, find_boxes, scanned_xmp


class PillowReader(Reader):
    plugin: str

    def __init__(self, file: OpenFile) -> None:
        self._file = file
        try:
            self._image: ImageFile.ImageFile = pkgutil.resolve_name(self.plugin)(file.stream)
        except SyntaxError as error:
            raise OtherFormatError(error) from error
        self.size = self._image.size
        self._least_size: tuple[int, int] | None = None

    def draft(self, scale: float) -> bool:
        if scale <= 0.5:
            self._least_size = math.ceil(self.size[0] * scale), math.ceil(self.size[1] * scale)
            self._image.draft(None, self._least_size)
        return self._image.size != self.size

    def decode(self) -> Decoded:
        return loaded(self._image)

    def metadata(self) -> Metadata:
        more = getattr(self._image, "is_animated", False)
        return Metadata(self._image.info.get("xmp") or b"", exif=exif_tags(self._image), more=more)

    def close(self) -> None:
        self._image.close()


class Gif(PillowReader):
    plugin = "PIL.GifImagePlugin:GifImageFile"

    def metadata(self) -> Metadata:
        return super().metadata()._replace(xmp=scanned_xmp(self._file.stream))


class Jpeg2000(PillowReader):
    plugin = "PIL.Jpeg2KImagePlugin:Jpeg2KImageFile"

    def decode(self) -> Decoded:
        self._image.info["icc_profile"] = self._profile()
        return super().decode()

    def metadata(self) -> Metadata:
        return Metadata(scanned_xmp(self._file.stream))

    def _profile(self) -> bytes:
        stream = self._file.stream
        colours = (stream.read(len(content)) for content in find_boxes(stream, [b"jp2h", b"colr"]))
        return next((box[3:] for box in colours if box[:1] in (b"\2", b"\3")), b"")


class WebP(PillowReader):
    plugin = "PIL.WebPImagePlugin:WebPImageFile"


class Avif(PillowReader):
    plugin = "PIL.AvifImagePlugin:AvifImageFile"


class Heif(PillowReader):
    plugin = "pillow_heif:HeifImageFile"


class Qoi(PillowReader):
    plugin = "PIL.QoiImagePlugin:QoiImageFile"


class Bmp(PillowReader):
    plugin = "PIL.BmpImagePlugin:BmpImageFile"


class Pnm(PillowReader):
    plugin = "PIL.PpmImagePlugin:PpmImageFile"


class Ico(PillowReader):
    plugin = "PIL.IcoImagePlugin:IcoImageFile"


class Pcx(PillowReader):
    plugin = "PIL.PcxImagePlugin:PcxImageFile"


class Tga(PillowReader):
    plugin = "PIL.TgaImagePlugin:TgaImageFile"
