"""The program that runs PDFium for `pdf_pool`, and ends itself when a request takes too much memory or time.

It imports nothing of cbir, so that it starts quickly. It never opens a file: it asks its parent for the bytes that
PDFium reads. Messages are tuples in `marshal`'s format, on standard input and output.
"""

import ctypes
import io
import marshal
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import psutil
import pypdfium2
from pypdfium2 import raw

OUT_OF_MEMORY, OUT_OF_TIME = 71, 72  # exit statuses
_CHECK_SECONDS = 0.02  # between checks of memory and time
_BLOCK_BYTES = 65_536  # the least that is asked of the parent, as PDFium reads in very small pieces
_PROBE_SIDE = 8  # pixels at which a picture is drawn to see whether it shows anything
_MIN_CHECKED_SIDE = 32  # smaller pictures are rules, bullets and fills
_OPENING_ERRORS = {
    raw.FPDF_ERR_PASSWORD: "the PDF needs a password; save a copy without one",
    raw.FPDF_ERR_SECURITY: "the PDF is encrypted in a way that cannot be read; save a copy without protection",
}


class Document:
    """An open PDF. Each public method is a request that the parent can make."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._pdf = pypdfium2.PdfDocument(file)

    def contents(self) -> tuple[int, list[str]]:
        """Return the number of pages, and the names of the attached files."""
        attachments = map(self._pdf.get_attachment, range(self._pdf.count_attachments()))
        names: list[str] = []
        with suppress(pypdfium2.PdfiumError, UnicodeError):  # a damaged attachment does not spoil the pages
            names.extend(attachment.get_name() for attachment in attachments)
        return len(self._pdf), names

    def page_size(self, index: int) -> tuple[float, float]:
        """Return a page's width and height in points."""
        return self._pdf.get_page_size(index)

    def draw(self, index: int, width: int, height: int, placed: list[int], check: bool) -> tuple[bytearray, bool]:
        """Draw a page into the box `placed` of a white bitmap.

        Returns the BGRX pixels and, if asked to `check`, whether a picture on the page could not be decoded.
        """
        self._pdf.init_forms()  # or filled fields and signatures would not show
        if self._pdf.formenv:
            raw.FPDF_SetFormFieldHighlightAlpha(self._pdf.formenv, 0)
        pixels = bytearray(b"\xff") * (4 * width * height)
        with closing(self._pdf[index]) as page:
            start = ctypes.byref(ctypes.c_char.from_buffer(pixels))
            bitmap = raw.FPDFBitmap_CreateEx(width, height, raw.FPDFBitmap_BGRx, start, 4 * width)
            drawing = bitmap, page, *placed, 0, raw.FPDF_ANNOT
            raw.FPDF_RenderPageBitmap(*drawing)
            if self._pdf.formenv:
                raw.FPDF_FFLDraw(self._pdf.formenv, *drawing)
            raw.FPDFBitmap_Destroy(bitmap)
            pictures = _pictures(page, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject) if check else ()
            return pixels, any(_is_undecodable(pypdfium2.PdfObject(each, page, self._pdf)) for each in pictures)

    def close(self) -> None:
        self._pdf.close()


def _pictures(parent: Any, count: Callable[[Any], int], child: Callable[[Any, int], Any]) -> Iterator[Any]:
    """Yield the image objects of a page or form. `get_objects` is too slow for a map's many paths."""
    for index in range(count(parent)):
        kind = raw.FPDFPageObj_GetType(each := child(parent, index))
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            yield each
        elif kind == raw.FPDF_PAGEOBJ_FORM:
            yield from _pictures(each, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject)


def _is_undecodable(picture: pypdfium2.PdfImage) -> bool:
    """Tell whether PDFium failed to decode a picture. It reports no error then, but draws nothing or one colour."""
    width, height = picture.get_px_size()
    if min(width, height) < _MIN_CHECKED_SIDE:
        return False
    # This uses the pixels that drawing the page has decoded, so a sound picture is not decoded twice.
    picture.set_matrix(pypdfium2.PdfMatrix(_PROBE_SIDE, 0, 0, _PROBE_SIDE))
    if probe := raw.FPDFImageObj_GetRenderedBitmap(picture.pdf, picture.page, picture):
        length = raw.FPDFBitmap_GetStride(probe) * raw.FPDFBitmap_GetHeight(probe)
        colours = set(memoryview(ctypes.string_at(raw.FPDFBitmap_GetBuffer(probe), length)).cast("I"))
        raw.FPDFBitmap_Destroy(probe)
        if len(colours) > 1:
            return False
    if not (bitmap := raw.FPDFImageObj_GetBitmap(picture)):
        return True
    raw.FPDFBitmap_Destroy(bitmap)
    if picture.get_filters()[-1:] not in (["FlateDecode"], ["LZWDecode"]):
        return False
    # These two decoders never fail. A picture of one colour unpacks to far more than is stored; damaged data does not.
    unpacked = raw.FPDFImageObj_GetImageDataDecoded(picture, None, 0)
    needed = width * height * picture.get_metadata().bits_per_pixel // 8
    return unpacked < needed and unpacked <= raw.FPDFImageObj_GetImageDataRaw(picture, None, 0)


class _Parent:
    """The pipes to the parent. When the parent ends, however that happens, so does this process."""

    def __init__(self) -> None:
        self._messages: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def receive(self) -> Any:
        return self._messages.get()

    def send(self, *message: Any) -> None:
        marshal.dump(message, sys.stdout.buffer)
        sys.stdout.buffer.flush()

    def _listen(self) -> None:
        try:
            while True:
                self._messages.put(marshal.load(sys.stdin.buffer))
        finally:
            os._exit(0)


class _ParentsFile(io.RawIOBase):
    def __init__(self, parent: _Parent, length: int) -> None:
        self._parent, self._length, self._position = parent, length, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._length)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._parent.send("read", self._position, len(buffer))
        [block] = self._parent.receive()
        buffer[: len(block)] = block
        self._position += len(block)
        return len(block)


@contextmanager
def _limited(memory: int, seconds: float) -> Iterator[None]:
    """End the process if it comes to hold more memory, or the block takes more processor time.

    A thread watches, because macOS does not enforce `setrlimit` for memory, and Windows has no such call.
    """
    done, deadline, process = threading.Event(), time.process_time() + seconds, psutil.Process()

    def watch() -> None:
        while not done.wait(_CHECK_SECONDS):
            if process.memory_info().rss > memory:
                os._exit(OUT_OF_MEMORY)
            if time.process_time() > deadline:
                os._exit(OUT_OF_TIME)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def main() -> None:
    parent, document = _Parent(), None
    while True:
        is_new, length, memory, seconds, method, arguments = parent.receive()
        try:
            with _limited(memory, seconds):
                if is_new and document:
                    document.close()
                    document = None
                document = document or Document(io.BufferedReader(_ParentsFile(parent, length), _BLOCK_BYTES))
                reply = "done", getattr(document, method)(*arguments)
        except pypdfium2.PdfiumError as error:
            cause = "the page is damaged" if document else _OPENING_ERRORS.get(error.err_code, "the PDF is damaged")
            reply = "failed", cause
        except MemoryError:
            os._exit(OUT_OF_MEMORY)
        parent.send(*reply, psutil.Process().memory_info().rss)
        del reply


if __name__ == "__main__":
    main()
