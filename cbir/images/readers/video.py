"""Video, through PyAV: a frame for each shot, or the one that is on screen at a time."""

import math
from collections.abc import Iterator
from itertools import chain, pairwise

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from cbir.errors import ImageError
from cbir.images import shots
from cbir.images.readers import Decoded, Metadata, Reader, Run, Source
from cbir.images.readers.video_track import SLACK_SECONDS, Timed, Track
from cbir.locators import Locator, clock

_RUN_SECONDS = 60
# By the signs of the display matrix's first two columns.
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

    def __init__(self, source: Source) -> None:
        self._name, self._track = source.name, Track(source)
        codec = self._track.stream.codec_context
        self.size = self._shown_size(codec.width, codec.height)
        self._current: Timed | None = None

    def runs(self) -> list[Run]:
        """From keyframe to keyframe."""
        (keyframes, end), stated, starts = self._track.scan(), self._track.stated_length, [0.0]
        for seconds in keyframes:
            if seconds >= starts[-1] + _RUN_SECONDS:
                starts.append(seconds)
        fault = f"it is cut short, at {clock(end)} of {clock(stated)}" if end < stated - SLACK_SECONDS else ""
        return [*(Run(*span) for span in pairwise(starts)), Run(starts[-1], math.inf, fault)]

    def locators(self, run: Run) -> Iterator[Locator]:
        self._current = None
        for look in shots.chosen(self._looks(run)):
            self._current = Timed(look.seconds, look.frame)
            yield Locator(seconds=look.seconds)
        if run.fault or self._current is None:
            raise ImageError(self._name, run.fault or f"no frame from {clock(run.start)} on can be decoded")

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
        if seconds > max(self._current.seconds + SLACK_SECONDS, self._track.stated_length):
            raise ImageError(self._name, f"it ends at {clock(self._current.seconds)}, before {clock(seconds)}")

    def decode(self) -> Decoded:
        if self._current is None:
            self.seek_time(0)
        assert self._current
        frame = self._current.frame
        pixels = frame.to_ndarray(format="rgb24")
        image = Image.fromarray(pixels[::2] if frame.interlaced_frame else pixels)  # two fields would show as a comb
        return Decoded(
            image.resize(self._shown_size(frame.width, frame.height), Image.Resampling.BILINEAR), _orientation(frame)
        )

    def metadata(self) -> Metadata:
        """Phones by Apple note the local time. Other cameras note only a time that they call UTC."""
        noted = map(self._track.container.metadata.get, ("com.apple.quicktime.creationdate", "creation_time"))
        return Metadata(times=tuple(filter(None, noted)), more=True)

    def close(self) -> None:
        self._current = None
        self._track.container.close()

    def _shown_size(self, width: int, height: int) -> tuple[int, int]:
        """In square pixels."""
        aspect = self._track.stream.sample_aspect_ratio
        return round(width * aspect) if aspect and 0.25 <= aspect <= 4 else width, height

    def _looks(self, run: Run) -> Iterator[shots.Look[av.VideoFrame]]:
        """The frame that is on screen at each tick. One that stays comes twice, which shows it to be still."""
        scaler, (width, height), shown = VideoReformatter(), shots.MINIATURE, None
        for following in chain(self._track.frames_from(run.start), [None]):
            if following and following.seconds < run.start:
                continue
            last = following is None or following.seconds >= run.stop
            if shown:
                ticks = _ticks(following.seconds) - _ticks(shown.seconds) if following and not last else 1
                if ticks:
                    grey = scaler.reformat(shown.frame, width, height, "gray", interpolation="AREA").to_ndarray()
                    yield from [shots.Look(shown.seconds, grey.astype(np.float32), shown.frame)] * min(ticks, 2)
            if last:
                return
            shown = following


def _ticks(seconds: float) -> int:
    """How many come before this time."""
    return math.ceil(seconds * shots.LOOKS_A_SECOND)


def _orientation(frame: av.VideoFrame) -> int:
    """EXIF's code for the turn or flip with which it is to be shown."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return _ORIENTATIONS.get(tuple(round(value / (math.hypot(a, b) or 1)) for value in (a, b, c, d)), 1)
