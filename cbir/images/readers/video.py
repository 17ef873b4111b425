"""Video, through PyAV: a frame for each shot, or the one that is on screen at a time."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import TypeVar

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from cbir.errors import ImageError
from cbir.images import shots
from cbir.images.pixels import flatten
from cbir.images.readers import Chunk, Decoded, Metadata, OpenFile, Reader
from cbir.images.readers.containers import clean_aperture, mp4_xmp
from cbir.images.readers.video_track import CLOCK_TOLERANCE, TimedFrame, Track
from cbir.locators import Locator, clock

T = TypeVar("T")

_CHUNK_SECONDS = 60  # the least that is extracted together
# The most reliable first. The last is in UTC, and is often only when the file was exported.
_TIME_TAGS = ("com.apple.quicktime.creationdate", "date_recorded", "date", "creation_time")
# EXIF's codes, by the signs of the display matrix's first two columns.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


class Video(Reader):
    timed = repeatable = True

    def __init__(self, file: OpenFile) -> None:
        self._name, self._stream, self._track = file.name, file.stream, Track(file)
        codec = self._track.stream.codec_context
        self._stored_size = codec.width, codec.height
        self._aperture = self._from_boxes(clean_aperture, self._track.stream.id, self._stored_size)
        self.size = self._shown_size(*self._aperture[2:] if self._aperture else self._stored_size)
        self._current: TimedFrame | None = None

    def chunks(self) -> list[Chunk]:
        """Split the video at keyframes into chunks of about a minute. The last says if the file is cut short."""
        (keyframes, end), stated, starts = self._track.scan(), self._track.stated_length, [0.0]
        for seconds in keyframes:
            if seconds >= starts[-1] + _CHUNK_SECONDS:
                starts.append(seconds)
        fault = f"it is cut short, at {clock(end)} of {clock(stated)}" if end < stated - CLOCK_TOLERANCE else ""
        return [*(Chunk(*span) for span in pairwise(starts)), Chunk(starts[-1], math.inf, fault)]

    def locators(self, chunk: Chunk) -> Iterator[Locator]:
        self._current = None
        for sample in shots.representative_frames(self.samples(chunk)):
            self._current = TimedFrame(sample.seconds, sample.frame)
            yield Locator(seconds=sample.seconds)
        if self._current is None:
            raise ImageError(self._name, chunk.fault or f"no frame from {clock(chunk.start)} on can be decoded")

    def seek_time(self, seconds: float) -> None:
        if self._current and self._current.seconds == seconds:
            return
        self._current = None
        for timed in self._track.frames_from(seconds, exact=True):
            if self._current and timed.seconds > seconds:
                return
            self._current = timed
        if self._current is None:
            raise ImageError(self._name, "no frame can be decoded")
        if seconds > max(self._current.seconds + CLOCK_TOLERANCE, self._track.stated_length):
            raise ImageError(self._name, f"it ends at {clock(self._current.seconds)}, before {clock(seconds)}")

    def decode(self) -> Decoded:
        if self._current is None:
            self.seek_time(0)
        assert self._current
        frame = self._current.frame
        pixels = _opaque(frame.to_ndarray(format="rgba" if _has_alpha(frame) else "rgb24"), "RGB")
        if self._aperture and (frame.width, frame.height) == self._stored_size:
            left, top, width, height = self._aperture
            pixels = pixels[top : top + height, left : left + width]
        image = Image.fromarray(pixels[::2] if frame.interlaced_frame else pixels)  # two fields would show as a comb
        size = self._shown_size(pixels.shape[1], pixels.shape[0])
        return Decoded(image.resize(size, Image.Resampling.BILINEAR), _orientation(frame))

    def metadata(self) -> Metadata:
        tags = {name.lower(): value for name, value in self._track.container.metadata.items()}
        times = tuple(tags[name] for name in _TIME_TAGS if name in tags)
        return Metadata(self._from_boxes(mp4_xmp) or b"", times=times, more=True)

    def close(self) -> None:
        self._current = None
        self._track.container.close()

    def _from_boxes(self, read: Callable[..., T], *arguments: object) -> T | None:
        """Read from an MP4 or QuickTime file what PyAV does not tell, and leave the file where FFmpeg had it."""
        position = self._stream.tell()
        try:
            return read(self._stream, *arguments) if "mp4" in self._track.container.format.name else None
        finally:
            self._stream.seek(position)

    def _shown_size(self, width: int, height: int) -> tuple[int, int]:
        """Convert a stored size to square pixels."""
        aspect = self._track.stream.sample_aspect_ratio
        return round(width * aspect) if aspect and 0.25 <= aspect <= 4 else width, height

    def samples(self, chunk: Chunk) -> Iterator[shots.Sample]:
        """Yield the frame that is on screen at each tick of the sampling. One that stays comes twice, to show that."""
        scaler, (width, height), shown = VideoReformatter(), shots.PARAMETERS.miniature_size, None
        for following in chain(self._track.frames_from(chunk.start), [None]):
            if following and following.seconds < chunk.start:
                continue
            last = following is None or following.seconds >= chunk.stop
            if shown:
                ticks = _ticks_before(following.seconds) - _ticks_before(shown.seconds) if following and not last else 1
                if ticks:
                    layout = "rgba" if _has_alpha(shown.frame) else "gray"
                    small = scaler.reformat(shown.frame, width, height, layout, interpolation="AREA")
                    grey = _opaque(small.to_ndarray(), "L")
                    yield from [shots.Sample(shown.seconds, grey.astype(np.float32), shown.frame)] * min(ticks, 2)
            if last:
                return
            shown = following


def _has_alpha(frame: av.VideoFrame) -> bool:
    return any(component.is_alpha for component in frame.format.components)


def _opaque(pixels: np.ndarray, mode: str) -> np.ndarray:
    """Lay RGBA pixels on a background, as for a still picture. Other pixels are returned as they are."""
    if pixels.shape[2:] != (4,):
        return pixels
    unused = not pixels[:, :, 3].any()  # screen recorders leave the channel at zero
    return np.asarray(flatten(Image.fromarray(pixels[:, :, :3] if unused else pixels), mode))


def _ticks_before(seconds: float) -> int:
    """Count the ticks of the sampling that come before this time."""
    return math.ceil(seconds * shots.PARAMETERS.samples_per_second)


def _orientation(frame: av.VideoFrame) -> int:
    """Return EXIF's code for the turn or flip with which a frame is to be shown."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return _ORIENTATIONS.get(tuple(round(value / (math.hypot(a, b) or 1)) for value in (a, b, c, d)), 1)
