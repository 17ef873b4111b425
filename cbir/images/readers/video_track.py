"""A video's frames in order, each at its own timestamp, so that the frame rate does not matter."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, repeat
from typing import NamedTuple

import av

from cbir.errors import ImageError
from cbir.images.readers import OpenFile
from cbir.locators import clock

CLOCK_TOLERANCE = 2  # seconds by which an intact file's timestamps may be out of order, or miss its stated length
# Only containers that hold their own pictures: a playlist would make FFmpeg open other files, or addresses.
_SAFE_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,dv", "protocol_whitelist": "none"}
# Tags that are not UTF-8 need this before PyAV 19, which always allows them.
_LENIENT_TAGS = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
# WebM keeps transparency beside the frames, where FFmpeg's own decoders do not look.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# FFmpeg converts only these colour matrices (H.273) to RGB. Players take any other for an unspecified one.
_CONVERTIBLE_MATRICES, _UNSPECIFIED_MATRIX = {0, 1, 2, 4, 5, 6, 7, 9}, 2
_WITHOUT_DISPLAY_TIMES = ("avi", "asf")
_BRIEF_FRAME_SECONDS = 0.1  # a frame that is on screen no longer than this need not be decoded
_MAX_REORDERED = 16  # frames by which decoding may run ahead of display, in H.264


class TimedFrame(NamedTuple):
    seconds: float  # from the start, to a thousandth
    frame: av.VideoFrame


class Track:
    """The largest moving picture in a file."""

    def __init__(self, file: OpenFile) -> None:
        self._file = file
        self._open()
        self._start_seconds = (self.container.start_time or 0) / av.time_base
        self._time_base = float(self.stream.time_base or 1)
        self.stated_length = (self.container.duration or 0) / av.time_base

    def scan(self) -> tuple[list[float], float]:
        """Return the times of the keyframes, and the time at which the picture or sound ends, without decoding."""
        self._rewind()
        ticks, own = [float(stream.time_base or 0) for stream in self.container.streams], self.stream.index
        keyframes, previous, end = [], 0.0, 0.0
        with suppress(av.FFmpegError):  # the end shows what is lost
            for packet in self.container.demux():
                if (stamp := packet.dts if packet.pts is None else packet.pts) is None:
                    continue
                end = max(end, (stamp + (packet.duration or 0)) * ticks[packet.stream_index])
                if packet.stream_index == own:
                    seconds = self._seconds(stamp)
                    if packet.is_keyframe and seconds < previous - CLOCK_TOLERANCE:  # a time would name two frames
                        cause = f"its clock starts again at {clock(previous)}, as in joined recordings"
                        raise ImageError(self._file.name, f"{cause}; save a copy as MP4 or Matroska")
                    if packet.is_keyframe:
                        keyframes.append(seconds)
                    previous = seconds
        return keyframes, end

    def frames_from(self, seconds: float, exact: bool = False) -> Iterator[TimedFrame]:
        """Decode from no later than this time. Brief frames may be left out, but not near that time if `exact`."""
        needed, margin = seconds if exact else math.inf, 0.0
        while margin < seconds:
            self._at_start = False
            with suppress(av.FFmpegError):  # a file without an index may not seek at all
                self.container.seek(
                    int((seconds - margin + self._start_seconds + 0.001) / self._time_base), stream=self.stream
                )
                frames = self._decoded(self._packets(from_keyframe=True), needed)
                if (first := next(frames, None)) and first.seconds <= seconds:
                    return chain([first], frames)
            margin = 2 * margin or 1.0  # containers seek roughly, and may land after the keyframe
        self._rewind()
        return self._decoded(self._packets(from_keyframe=False), needed)

    def _open(self) -> None:
        self._file.stream.seek(0)
        try:
            self.container = av.open(self._file.stream, "r", container_options=_SAFE_OPTIONS, **_LENIENT_TAGS)
        except av.FFmpegError as error:
            raise ImageError(self._file.name, "the video is damaged or unfinished") from error
        moving = [
            stream
            for stream in self.container.streams.video
            if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic
        ]
        if not moving:
            self.container.close()
            raise ImageError(self._file.name, "it has no video that can be decoded")
        self.stream = max(moving, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
        self._at_start = True

    def _rewind(self) -> None:
        """Go to the start by opening the file again, as not every container can seek to its very first frame."""
        if not self._at_start:
            self.container.close()
            self._open()
        self._at_start = False

    def _seconds(self, stamp: int) -> float:
        return max(0.0, round(stamp * self._time_base - self._start_seconds, 3))

    def _packets(self, from_keyframe: bool) -> Iterator[av.Packet]:
        with suppress(av.FFmpegError):  # `scan` has shown any loss
            for packet in self.container.demux(self.stream):
                from_keyframe &= not packet.is_keyframe
                if packet.size and not from_keyframe:
                    yield packet

    def _decoded(self, packets: Iterator[av.Packet], needed: float) -> Iterator[TimedFrame]:
        """Decode packets to frames in display order. As a player does, it carries on past a damaged frame."""
        codec, latest, step = self._decoder(), -1.0, 1 / float(self.stream.guessed_rate or 25)
        first = list(islice(packets, _MAX_REORDERED))
        packets, by_display = chain(first, packets), self._have_display_times(first)
        # In H.265, a frame that is marked as no reference may still be one for a higher layer.
        skips = by_display and codec.name == "h264"
        marked = self._mark_wanted(packets, needed) if skips else zip(packets, repeat(True))
        for packet, wanted in chain(marked, [(None, True)]):
            codec.skip_frame = "DEFAULT" if wanted else "NONREF"
            with suppress(av.FFmpegError):
                for frame in codec.decode(packet):
                    if (stamp := frame.pts if by_display else frame.dts) is not None:
                        seconds = self._seconds(stamp)
                    else:  # as for the last few, which no packet pushes out
                        seconds = round(latest + step, 3) if latest >= 0 else self._seconds(frame.pts or 0)
                    if seconds > latest and not frame.is_corrupt:
                        if frame.colorspace not in _CONVERTIBLE_MATRICES:
                            frame.colorspace = _UNSPECIFIED_MATRIX
                        yield TimedFrame(latest := seconds, frame)

    def _decoder(self) -> av.VideoCodecContext:
        codec, tags = self.stream.codec_context, {name.lower(): value for name, value in self.stream.metadata.items()}
        if tags.get("alpha_mode") == "1" and _ALPHA_DECODERS.get(codec.name) in av.codecs_available:
            codec = av.CodecContext.create(_ALPHA_DECODERS[codec.name], "r")
        if not codec.is_open:
            codec.thread_count = 1  # chunks are what is shared among the cores
        return codec

    def _have_display_times(self, packets: list[av.Packet]) -> bool:
        """Tell whether the timestamps say when to show each frame. In some files they only say when to decode it."""
        if not self.stream.codec_context.has_b_frames:
            return True
        differ = any(packet.pts != packet.dts for packet in packets)
        return differ and self.container.format.name not in _WITHOUT_DISPLAY_TIMES

    def _mark_wanted(self, packets: Iterable[av.Packet], needed: float) -> Iterator[tuple[av.Packet, bool]]:
        """Pair each packet with whether its frame is wanted. A brief frame is not, unless it is near `needed`.

        Up to half of the frames are then never decoded, as no other builds on them.
        """
        waiting: deque[av.Packet] = deque()
        stamps: deque[int] = deque(maxlen=2 * _MAX_REORDERED + 1)
        brief = _BRIEF_FRAME_SECONDS / self._time_base
        for packet in packets:
            waiting.append(packet)
            stamps.append(packet.pts or 0)
            if len(waiting) > _MAX_REORDERED:
                own = (due := waiting.popleft()).pts or 0
                replaced = any(own < other <= own + brief for other in stamps)
                yield due, not replaced or abs(self._seconds(own) - needed) <= 2 * _BRIEF_FRAME_SECONDS
        yield from ((packet, True) for packet in waiting)
