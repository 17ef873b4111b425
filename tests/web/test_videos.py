"""The stretch of a video that a hit stands for, and its clip."""

import io

import numpy as np
import pytest

import cbir
from cbir.images import load
from tests.films import film, held
from tests.helpers import encoded, photo
from tests.web.clients import client_of

pytest.importorskip("fastapi")
pytest.importorskip("httpx")
av = pytest.importorskip("av")

CUTS = [0, 2.04, 25.04, 27]  # the second shot is so long that several of its frames are indexed


@pytest.fixture(scope="module", params=["mp4", "ts"])
def client(request, tmp_path_factory):
    folder, shots = tmp_path_factory.mktemp("film"), np.diff(CUTS) * 25
    frames = [photo(seed, 192, 144) for seed, count in enumerate(shots) for _ in range(round(count))]

    def tag(stream):
        stream.container.metadata["location"] = "+48.8584+002.2945/"

    path = film(folder / f"a.{request.param}", held(frames, 0.04, 25), rate=25, prepare=tag)
    return client_of(cbir.Index.build(folder / "index", [path, ("photo", photo(7))]))


def stretch_of(client, seed):
    query = {"files": {"image": encoded(photo(seed, 192, 144), "PNG")}, "data": {"verified_only": True}}
    [hit] = client.post("/api/search", **query).json()["hits"]
    run = dict(zip(("first", "last"), hit["stretch"], strict=True))
    return hit["key"], client.get(f"/api/images/{hit['key']}/stretch", params=run).json()


@pytest.mark.parametrize("shot", range(3))
def test_a_stretch_fills_its_shot_and_stays_inside_it(client, shot):
    _, stretch = stretch_of(client, shot)
    assert 0 <= stretch["start"] - CUTS[shot] < 0.4
    assert 0 < CUTS[shot + 1] - stretch["end"] < 0.4


def test_a_slide_that_is_one_frame_lasts_until_the_next(build, tmp_path):
    slides = [(time, photo(seed, 192, 144)) for seed, time in enumerate((0, 40, 100, 101))]
    _, stretch = stretch_of(client_of(build([film(tmp_path / "talk.mp4", slides)])), 1)
    assert stretch == pytest.approx({"start": 40, "end": 99.8}, abs=0.15)


def test_a_clip_shows_the_stretch_and_leaves_the_tags_out(client):
    key, stretch = stretch_of(client, 1)
    answer = client.get(f"/api/images/{key}/clip", params=stretch)
    with av.open(io.BytesIO(answer.content)) as clip:
        assert "location" not in clip.metadata
        begins = float(answer.headers["Clip-Start"])
        frames = [(begins + frame.time, frame.to_ndarray(format="rgb24")) for frame in clip.decode(video=0)]
    shown = [pixels for time, pixels in frames if stretch["start"] <= time <= stretch["end"]]
    assert len(shown) == pytest.approx(25 * (stretch["end"] - stretch["start"]), abs=3)
    assert max(np.abs(pixels - photo(1, 192, 144).astype(float)).mean() for pixels in (shown[0], shown[-1])) < 12


def test_what_cannot_be_played_says_why(build, tmp_path):
    index = build([film(tmp_path / "old.mpg", held([photo(0)], 1, 25), "mpeg2video", 25), ("photo", photo(1))])
    keys = [index[name].keys[0] for name in (tmp_path / "old.mpg", "photo")]
    causes = [client_of(index).get(f"/api/images/{key}/clip?start=0&end=1").json()["detail"] for key in keys]
    assert ("do not play this kind of video (mpeg2video)" in causes[0], causes[1]) == (True, "photo is not a video")


@pytest.mark.skipif(not hasattr(av.VideoStream, "set_display_rotation"), reason="this PyAV cannot write the flag")
def test_a_clip_from_a_phone_keeps_its_sound_and_stays_upright(build, tmp_path):
    def prepare(stream):
        stream.set_display_rotation(90)
        sound = stream.container.add_stream("aac", 8000, layout="mono")
        hum = av.AudioFrame.from_ndarray(np.sin(np.arange(32_000, dtype=np.float32))[None], "fltp", "mono")
        hum.sample_rate, hum.pts = 8000, 0
        stream.container.mux([*sound.encode(hum), *sound.encode()])

    path = film(tmp_path / "a.mov", held([photo(0), photo(1)], 2, 25), rate=25, prepare=prepare)
    index = build([path])
    answer = client_of(index).get(f"/api/images/{index[path].keys[1]}/clip?start=2&end=3.9")
    assert np.abs(load(answer.content, colour=True).pixels - np.rot90(photo(1)).astype(float)).mean() < 12
    with av.open(io.BytesIO(answer.content)) as clip:
        assert sum(frame.samples for frame in clip.decode(audio=0)) == pytest.approx(16_000, abs=2500)
