"""The stretch of a video that a hit stands for: when it begins and ends, and a copy of it for a browser to play."""

import io
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import av

from cbir.engine.snapshot import Entry
from cbir.errors import InputError
from cbir.images import Chunk, detach, file_of, shots
from cbir.images.formats import reading
from cbir.images.readers import OpenFile
from cbir.images.readers.video import Video
from cbir.images.readers.video_track import Track

_CONTEXT_SECONDS = 0.5  # that are decoded beyond a span, as a cut is told from motion by the changes beside it
_SEEK_MARGINS = (0, 2, 16)  # in seconds, as some containers seek roughly, and land after the keyframe
_MAX_CLIP_SECONDS, _MAX_CLIP_BYTES = 120, 100 * 2**20
# The containers that browsers play, each with the codecs of pictures and of sound that it may hold.
_PLAYABLE = {"mp4": ({"h264", "hevc", "av1"}, {"aac", "mp3", "opus"}), "webm": ({"vp8", "vp9"}, {"opus", "vorbis"})}


class Clip(NamedTuple):
    content: bytes
    media_type: str
    start: float  # the time in the whole video at which it begins, with a keyframe


@lru_cache(1024)
def widened(entry: Entry, indexed: tuple[float, ...], first: float, last: float) -> tuple[float, float]:
    """Widen a run of indexed frames to the cuts around it or, where there is none, to the next frames of `indexed`.

    The index does not keep the cuts, so those two gaps are decoded. The ends are rounded inwards to tenths of a second.
    """
    before = max((time for time in indexed if time < first), default=0.0)
    after = min((time for time in indexed if time > last), default=math.inf)
    with _file_of(entry) as file, closing(Video(file)) as video:
        leading, trailing = _samples(video, before, first), _samples(video, last, after)
    start = max((time for time, after_cut in leading if after_cut and before < time <= first), default=before)
    cut = next((time for time, after_cut in trailing if after_cut and time > last), math.inf)
    # The shot was still on screen when the sample before the cut was taken.
    end = min(after, cut - 1 / shots.PARAMETERS.samples_per_second, max((time for time, _ in trailing), default=last))
    start = math.ceil(round(10 * start, 2)) / 10
    return start, max(start, math.floor(round(10 * max(end, last), 2)) / 10)


def _samples(video: Video, start: float, stop: float) -> list[tuple[float, bool]]:
    """Return the time of each sample in and around a span, and whether it follows a cut."""
    samples = video.samples(Chunk(max(start - _CONTEXT_SECONDS, 0), stop + _CONTEXT_SECONDS))
    return [(sample.seconds, after_cut) for sample, after_cut in shots.mark_cuts(samples)]


def clip_of(entry: Entry, start: float, end: float) -> Clip:
    """Copy a stretch into a new container. Nothing is encoded again, and the file's tags, such as a place, stay out."""
    with _file_of(entry) as file, closing((track := Track(file)).container):
        codec = _codec_of(track.stream)
        kind = next((kind for kind, (codecs, _) in _PLAYABLE.items() if codec in codecs), None)
        if clip := kind and _copied(track, kind, start, min(end, start + _MAX_CLIP_SECONDS)):
            return clip
    raise InputError(f"browsers do not play this kind of video ({codec}); open the file in a player")


def _copied(track: Track, kind: str, start: float, end: float) -> Clip | None:
    """Return None if the packets have no times."""
    source, content = track.container, io.BytesIO()
    streams = [track.stream, *[each for each in source.streams.audio if _codec_of(each) in _PLAYABLE[kind][1]][:1]]
    zero = (source.start_time or 0) / av.time_base
    for margin in (*_SEEK_MARGINS, start + 1):
        source.seek(int((zero + start - margin) * av.time_base))
        timed = ((float(each.pts * each.time_base), each) for each in source.demux(*streams) if each.pts is not None)
        first = next((pair for pair in timed if pair[1].stream is track.stream and pair[1].is_keyframe), None)
        if first and first[0] <= zero + start:
            break
    if not first:
        return None
    with av.open(content, "w", kind) as target:
        copies = {each: target.add_stream_from_template(each, opaque=True) for each in streams}
        for seconds, packet in chain([first], timed):
            ended = packet.stream is track.stream and seconds > zero + end + _CONTEXT_SECONDS
            if ended or content.tell() > _MAX_CLIP_BYTES:
                break
            if seconds >= first[0]:
                shift = round(first[0] / packet.time_base)
                packet.pts, packet.dts = packet.pts - shift, None if packet.dts is None else packet.dts - shift
                packet.stream = copies[packet.stream]
                target.mux(packet)
    return Clip(content.getvalue(), f"video/{kind}", first[0] - zero)


def _codec_of(stream: Any) -> str:
    return stream.codec_context.codec.canonical_name if stream.codec_context else "unknown"


@contextmanager
def _file_of(entry: Entry) -> Iterator[OpenFile]:
    source: Any = detach(entry.in_its_file().image)
    with reading(entry.id), open(path, "rb") if (path := file_of(source)) else io.BytesIO(source) as stream:
        yield OpenFile(stream, entry.id, lambda: entry.record.digest)
