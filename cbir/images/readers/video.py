"""Video, through PyAV. A frame's time is its own timestamp, so the frame rate does not matter."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise, repeat
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from cbir.errors import ImageError
from cbir.images import shots
from cbir.images.readers import Decoded, Metadata, Reader, Run, Source
from cbir.locators import Locator, clock

# Only containers that hold their own pictures: a playlist would make FFmpeg open other files, or addresses.
_CONFINED = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,dv", "protocol_whitelist": "none"}
_WITHOUT_DISPLAY_TIMES = ("avi", "asf")
_RUN_SECONDS = 60
_SLACK_SECONDS = 2  # by which an intact file's timestamps may be out of order, or miss its stated length
_BRIEF_SECONDS = 0.1
_MOST_REORDERED = 16  # frames, in H.264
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


class _Timed(NamedTuple):
    seconds: float
    frame: av.VideoFrame


class Video(Reader):
    timed = repeatable = True

    def __init__(self, source: Source) -> None:
        self._source = source
        self._open()
        self.size = self._shown_size(self._stream.codec_context.width, self._stream.codec_context.height)
        self._zero = (self._container.start_time or 0) / av.time_base
        self._length = (self._container.duration or 0) / av.time_base  # as stated
        self._current: _Timed | None = None

    def runs(self) -> list[Run]:
        """From keyframe to keyframe. This reads the whole file, but decodes nothing."""
        starts, latest, end = [0.0], 0.0, 0.0
        self._rewind()
        ticks, own = [float(stream.time_base or 0) for stream in self._container.streams], self._stream.index
        with suppress(av.FFmpegError):  # the length shows what is lost
            for packet in self._container.demux():
                if (stamp := packet.dts if packet.pts is None else packet.pts) is None:
                    continue
                end = max(end, (stamp + (packet.duration or 0)) * ticks[packet.stream_index])  # sound may go on longer
                if packet.stream_index != own:
                    continue
                seconds = self._seconds(stamp)
                if packet.is_keyframe and seconds < latest - _SLACK_SECONDS:
                    fault = f"its clock starts again at {clock(latest)}, as in joined recordings; the rest is left out"
                    return [Run(0, latest, fault)]  # in one run, as seeking would lose its way
                if packet.is_keyframe and seconds >= starts[-1] + _RUN_SECONDS:
                    starts.append(seconds)
                latest = max(latest, seconds)
        is_short = end < self._length - _SLACK_SECONDS
        fault = f"it is cut short, at {clock(latest)} of {clock(self._length)}" if is_short else ""
        return [*(Run(*span) for span in pairwise(starts)), Run(starts[-1], math.inf, fault)]

    def locators(self, run: Run) -> Iterator[Locator]:
        self._current = None
        for look in shots.chosen(self._looks(run)):
            self._current = _Timed(look.seconds, look.frame)
            yield Locator(seconds=look.seconds)
        if run.fault or self._current is None:
            raise ImageError(self._source.name, run.fault or f"no frame from {clock(run.start)} on can be decoded")

    def seek_time(self, seconds: float) -> None:
        if self._current and self._current.seconds == seconds:
            return
        self._current = None
        for timed in self._frames_from(seconds, exact=True):
            if self._current and timed.seconds > seconds:
                return
            self._current = timed
        if self._current is None:
            raise ImageError(self._source.name, "no frame can be decoded")
        if seconds > max(self._current.seconds + _SLACK_SECONDS, self._length):
            raise ImageError(self._source.name, f"it ends at {clock(self._current.seconds)}, before {clock(seconds)}")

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
        noted = (self._container.metadata.get(name) for name in ("com.apple.quicktime.creationdate", "creation_time"))
        return Metadata(times=tuple(filter(None, noted)), more=True)

    def close(self) -> None:
        self._current = None
        self._container.close()

    def _open(self) -> None:
        self._source.file.seek(0)
        try:
            self._container = av.open(self._source.file, "r", container_options=_CONFINED, metadata_errors="ignore")
        except av.FFmpegError as error:
            raise ImageError(self._source.name, "the video is damaged or unfinished") from error
        moving = [
            stream
            for stream in self._container.streams.video
            if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic
        ]
        if not moving:
            self._container.close()
            raise ImageError(self._source.name, "it has no video that can be decoded")
        self._stream = max(moving, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
        self._stream.codec_context.thread_count = 1  # runs are what is shared among the cores
        self._tick, self._at_start = float(self._stream.time_base or 1), True

    def _rewind(self) -> None:
        """Not every container can seek to its very first frame."""
        if not self._at_start:
            self._container.close()
            self._open()
        self._at_start = False

    def _shown_size(self, width: int, height: int) -> tuple[int, int]:
        """In square pixels."""
        aspect = self._stream.sample_aspect_ratio
        return round(width * aspect) if aspect and 0.25 <= aspect <= 4 else width, height

    def _seconds(self, stamp: int) -> float:
        return max(0.0, round(stamp * self._tick - self._zero, 3))

    def _looks(self, run: Run) -> Iterator[shots.Look[av.VideoFrame]]:
        """The frame that is on screen at each tick. One that stays comes twice, which shows it to be still."""
        scaler, (width, height), shown = VideoReformatter(), shots.MINIATURE, None
        for following in chain(self._frames_from(run.start), [None]):
            if following and following.seconds < run.start:
                continue
            last = following is None or following.seconds >= run.stop
            if shown:
                ticks = 1 if last or not following else _ticks(following.seconds) - _ticks(shown.seconds)
                if ticks:
                    grey = scaler.reformat(shown.frame, width, height, "gray", interpolation="AREA").to_ndarray()
                    yield from [shots.Look(shown.seconds, grey.astype(np.float32), shown.frame)] * min(ticks, 2)
            if last:
                return
            shown = following

    def _frames_from(self, seconds: float, exact: bool = False) -> Iterator[_Timed]:
        """From no later than this time. Brief frames may be left out, though not around that time if `exact`."""
        needed, margin = seconds if exact else math.inf, 0.0
        while margin < seconds:
            self._at_start = False
            with suppress(av.FFmpegError):  # a file without an index may not seek at all
                stamp = (seconds - margin + self._zero + 0.001) / self._tick
                self._container.seek(int(stamp), stream=self._stream)
                frames = self._decoded(self._packets(from_keyframe=True), needed)
                if (first := next(frames, None)) and first.seconds <= seconds:
                    return chain([first], frames)
            margin = 2 * margin or 1.0  # containers seek roughly, and may land after the keyframe
        self._rewind()
        return self._decoded(self._packets(from_keyframe=False), needed)

    def _packets(self, from_keyframe: bool) -> Iterator[av.Packet]:
        with suppress(av.FFmpegError):  # `runs` has named any loss
            for packet in self._container.demux(self._stream):
                from_keyframe &= not packet.is_keyframe
                if packet.size and not from_keyframe:
                    yield packet

    def _decoded(self, packets: Iterator[av.Packet], needed: float) -> Iterator[_Timed]:
        """In order of time. As a player does, it carries on past a damaged frame."""
        codec, latest, step = self._stream.codec_context, -1.0, 1 / float(self._stream.guessed_rate or 25)
        first = list(islice(packets, _MOST_REORDERED))
        packets, by_display = chain(first, packets), self._have_display_times(first)
        # In H.265, a frame that is marked as no reference may still be one for a higher layer.
        skips = by_display and codec.name == "h264"
        wishes = self._with_wishes(packets, needed) if skips else zip(packets, repeat(True))
        for packet, wanted in chain(wishes, [(None, True)]):
            codec.skip_frame = "DEFAULT" if wanted else "NONREF"
            with suppress(av.FFmpegError):
                for frame in codec.decode(packet):
                    if (stamp := frame.pts if by_display else frame.dts) is not None:
                        seconds = self._seconds(stamp)
                    else:  # as for the last few, which no packet pushes out
                        seconds = max(self._seconds(frame.pts or 0) * (latest < 0), round(latest + step, 3))
                    if seconds > latest and not frame.is_corrupt:
                        yield _Timed(latest := seconds, frame)

    def _have_display_times(self, packets: list[av.Packet]) -> bool:
        """Some files only say when to decode each frame. A frame is then shown when the decoder gives it out."""
        if not self._stream.codec_context.has_b_frames:
            return True
        return self._container.format.name not in _WITHOUT_DISPLAY_TIMES and any(p.pts != p.dts for p in packets)

    def _with_wishes(self, packets: Iterable[av.Packet], needed: float) -> Iterator[tuple[av.Packet, bool]]:
        """Each with whether its picture is wanted. One that is only briefly on screen is not, unless at `needed`.

        About a third of H.264's frames are then never decoded, as no other builds on them.
        """
        waiting: deque[av.Packet] = deque()
        stamps: deque[int] = deque(maxlen=2 * _MOST_REORDERED + 1)
        brief = _BRIEF_SECONDS / self._tick
        for packet in packets:
            waiting.append(packet)
            stamps.append(packet.pts or 0)
            if len(waiting) > _MOST_REORDERED:
                own = (due := waiting.popleft()).pts or 0
                replaced = any(own < other <= own + brief for other in stamps)
                yield due, not replaced or abs(self._seconds(own) - needed) <= 2 * _BRIEF_SECONDS
        yield from ((packet, True) for packet in waiting)


def _ticks(seconds: float) -> int:
    """How many come before this time."""
    return math.ceil(seconds * shots.LOOKS_A_SECOND)


def _orientation(frame: av.VideoFrame) -> int:
    """EXIF's code for the turn or flip with which it is to be shown."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return _ORIENTATIONS.get(tuple(round(value / (math.hypot(a, b) or 1)) for value in (a, b, c, d)), 1)
