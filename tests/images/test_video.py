from datetime import datetime
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.images import check_header, chunks_of, excerpt_of, load, load_pages
from cbir.images.capture import capture_time
from cbir.images.finding import Walk
from tests.films import film, held
from tests.helpers import photo, tiny
from tests.images.samples import MEDIA, box

av = pytest.importorskip("av")
SHOTS = [tiny(seed) for seed in range(5)]


def chosen(path):
    return {excerpt.locator.seconds: picture.pixels for excerpt, picture in load_pages(path, lambda *size: 1, True)}


def shot_in(pixels, shots=SHOTS):
    errors = [np.abs(pixels.astype(int) - shot).mean() for shot in shots]
    assert min(errors) < 16
    return int(np.argmin(errors))


def shot_at(path, seconds):
    return shot_in(load(excerpt_of(path, seconds=seconds), colour=True).pixels)


@pytest.mark.parametrize(
    ("suffix", "codec", "start"),
    [
        ("mp4", "libx264", 0),
        ("mkv", "libx264", 0),
        ("ts", "libx264", 7000),
        ("avi", "libx264", 0),
        ("flv", "libx264", 0),
        ("avi", "mpeg4", 0),
        ("mpg", "mpeg2video", 0),
        ("wmv", "wmv2", 0),
        ("webm", "libvpx", 0),
    ],
)
def test_each_shot_gives_one_frame_which_can_be_read_again(suffix, codec, start, tmp_path, monkeypatch):
    options = {"g": "18", "b": "2M"} | ({"sc_threshold": "0"} if codec == "libx264" else {})
    path = film(tmp_path / f"a.{suffix}", held(SHOTS, 1.2, 25), codec, 25, start, options)
    frames = chosen(path)
    assert [(seconds // 1.2, shot_in(pixels)) for seconds, pixels in frames.items()] == [(at, at) for at in range(5)]
    monkeypatch.setattr("cbir.images.readers.video._CHUNK_SECONDS", 2)
    in_chunks = chosen(path)
    assert (len(chunks_of(path)) > 1, {shot_in(pixels) for pixels in in_chunks.values()}) == (True, {*range(5)})
    for seconds, pixels in (frames | in_chunks).items():
        assert np.array_equal(load(excerpt_of(path, seconds=seconds), colour=True).pixels, pixels)


def test_a_time_gives_the_very_frame_that_is_on_screen(tmp_path):
    path = film(tmp_path / "a.mp4", [(at / 25, np.roll(tiny(0), at, 1)) for at in range(60)], rate=25)
    with av.open(path) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    for at in (0, 1, 2, 3, 21, 22, 23, 59):
        assert np.array_equal(load(excerpt_of(path, seconds=at / 25 + 0.02), colour=True).pixels, frames[at])
    with pytest.raises(cbir.ImageError, match=r"it ends at 0:02\.4, before 1:00\.0"):
        load(excerpt_of(path, seconds=60))
    with pytest.raises(cbir.ImageError, match="no page 2; a video has times"):
        load(excerpt_of(path, page=2))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_variable_frame_rate(suffix, tmp_path):
    """As a screen is recorded: a burst of frames, and then one for each slide. The encoder may make them B-frames."""
    slides = [(3.0, SHOTS[1]), (4.0, SHOTS[2]), (19.0, SHOTS[3])]
    frames = [*held(SHOTS[:1], 1, 30), *slides, *((20 + seconds, shot) for seconds, shot in held(SHOTS[4:], 1, 30))]
    path = film(tmp_path / f"a.{suffix}", frames, options={"b_strategy": "0", "sc_threshold": "0"})
    found = chosen(path)
    assert ([*map(shot_in, found.values())], [*found][1:4]) == ([0, 1, 2, 3, 4], [3.0, 4.0, 19.0])
    assert [shot_at(path, seconds) for seconds in (2.9, 3.5, 18.9, 19.5)] == [0, 1, 2, 3]


def test_a_long_shot_and_a_pan_get_more_frames_than_a_shaky_one(tmp_path):
    wide, random = photo(0, 900, 120), np.random.default_rng(0)
    pan = [(at / 10, wide[:96, 6 * at : 6 * at + 128]) for at in range(90)]
    shaky = [(at / 10, wide[y : y + 96, x : x + 128]) for at, (x, y) in enumerate(random.integers(0, 8, (90, 2)))]
    assert len(chosen(film(tmp_path / "long.mp4", held(SHOTS[:1], 35, 2)))) == 4
    assert len(chosen(film(tmp_path / "shaky.mp4", shaky))) == 1
    lefts = [0, *(60 * seconds for seconds in chosen(film(tmp_path / "pan.mp4", pan))), 540]
    assert (max(np.diff(lefts)) < 128, len(lefts) < 12) == (True, True)


@pytest.mark.parametrize(("zoom", "frames"), [(1.3, range(1, 2)), (4, range(3, 7))])
def test_a_zoom_gets_more_frames_only_if_it_goes_far(zoom, frames, tmp_path):
    whole, half = Image.fromarray(photo(0, 640, 480)), np.array([320, 240])
    boxes = [(*(half - half / factor), *(half + half / factor)) for factor in np.geomspace(1, zoom, 80)]
    views = [(at / 10, np.asarray(whole.resize((128, 96), box=box))) for at, box in enumerate(boxes)]
    assert len(chosen(film(tmp_path / "a.mp4", views))) in frames


def test_slides_that_differ_in_a_corner_are_shots(tmp_path):
    slides = [photo(9).copy() for _ in SHOTS]
    for slide, shot in zip(slides, SHOTS, strict=True):
        slide[120:216, 170:298] = shot
    found = chosen(film(tmp_path / "a.mp4", held(slides, 1)))
    assert [shot_in(pixels[120:216, 170:298]) for pixels in found.values()] == [0, 1, 2, 3, 4]


@pytest.mark.skipif(not hasattr(av.VideoStream, "set_display_rotation"), reason="this PyAV cannot write the flag")
@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_flags(turns, flip, tmp_path):
    """PyAV's flag turns counter-clockwise, and then flips."""
    path = film(
        tmp_path / "a.mov", held(SHOTS[:1], 0.3), prepare=lambda stream: stream.set_display_rotation(90 * turns, flip)
    )
    [pixels] = chosen(path).values()
    shot_in(pixels, [np.rot90(SHOTS[0], turns)[:, :: -1 if flip else 1]])


def test_a_phone_held_upright(tmp_path):
    content = bytearray(film(tmp_path / "a.mp4", held(SHOTS[:1], 0.3)).read_bytes())
    at = content.rindex(b"tkhd") + 44
    content[at : at + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()  # a quarter turn clockwise
    picture = load(bytes(content), colour=True)
    assert ((picture.width, picture.height), shot_in(picture.pixels, [np.rot90(SHOTS[0], -1)])) == ((96, 128), 0)


def test_two_fields_show_no_comb(tmp_path):
    fields = SHOTS[0].copy()
    fields[1::2] = SHOTS[1][1::2]
    path = film(tmp_path / "a.mp4", held([fields], 0.3), options={"flags": "+ildct", "crf": "5"})
    brightness = load(path).pixels.astype(int)
    assert np.abs(brightness - load(SHOTS[0]).pixels).mean() < 10


def test_wide_pixels_deep_colour_and_the_time_of_capture(tmp_path):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio, stream.codec_context.pix_fmt = Fraction(2), "yuv420p10le"
        stream.container.metadata["creation_time"] = "2019-05-06T07:08:09Z"

    hdr = {"colorspace": "bt2020nc", "color_primaries": "bt2020", "color_trc": "arib-std-b67"}
    path = film(tmp_path / "a.mp4", held([SHOTS[0][:, ::2]], 0.3), options=hdr, prepare=prepare)
    [pixels] = chosen(path).values()
    assert np.corrcoef(pixels.mean(axis=2).ravel(), SHOTS[0].mean(axis=2).ravel())[0, 1] > 0.9
    assert capture_time(path) == datetime(2019, 5, 6, 7, 8, 9)


def test_what_can_be_read_of_a_damaged_video_is_indexed_and_the_loss_is_named(tmp_path, build):
    for name in ("cut.mkv", "unfinished.mp4"):
        content = film(tmp_path / name, held(SHOTS)).read_bytes()
        (tmp_path / name).write_bytes(content[: len(content) // 2])
    joined = film(tmp_path / "joined.ts", held(SHOTS[:2]), rate=10)
    joined.write_bytes(2 * joined.read_bytes())
    index = build([tmp_path])
    reasons = {item.path.stem: item.reason for item in index.skipped}
    assert reasons["unfinished"] == "the video is damaged or unfinished"
    assert reasons["cut"].startswith("it is cut short, at 0:0")
    assert reasons["joined"].startswith("its clock starts again at 0:03.")
    assert {hit.path.stem for hit in index.search(SHOTS[0], verified_only=True)} == {"cut"}


def test_sound_code_and_playlists_are_no_videos(tmp_path):
    film(tmp_path / "clip.MTS", held(SHOTS[:1], 0.5), rate=10)
    (tmp_path / "code.ts").write_text("Greeting.show();\n" * 100)
    with av.open(str(tmp_path / "song.m4a"), "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        container.mux([*stream.encode(frame), *stream.encode()])
    assert list(Walk().files(str(tmp_path))) == [str(tmp_path / "clip.MTS")]
    with pytest.raises(cbir.ImageError, match="it has no video"):
        load(tmp_path / "song.m4a")
    (tmp_path / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nclip.MTS\n")
    with pytest.raises(cbir.ImageError):
        load(tmp_path / "list.m3u8")


@pytest.mark.parametrize("name", ["reserved-matrix.mp4", "matrix-ycgco.mp4", "clean-aperture.mov", "webm-alpha.webm"])
def test_awkward_videos_show_the_still(name):
    [(excerpt, picture)] = load_pages(MEDIA / name, lambda *size: 1)
    assert (picture.width, picture.height) == check_header(MEDIA / name) == (512, 384)
    assert np.array_equal(load(excerpt_of(MEDIA / name, seconds=excerpt.locator.seconds)).pixels, picture.pixels)
    assert np.corrcoef(picture.pixels.ravel(), load(MEDIA / "still.jpg").pixels.ravel())[0, 1] > 0.97


def test_a_clean_aperture_is_placed_from_the_centre():
    content = (MEDIA / "clean-aperture.mov").read_bytes()  # of 576 x 480 pixels
    at = content.index(b"clap") - 4
    moved = box(b"clap", np.array([(2 * value, 2) for value in (512, 384, 10, -8)], ">i4").tobytes())
    whole = load(content.replace(b"clap", b"free")).pixels
    assert np.array_equal(load(content[:at] + moved + content[at + len(moved) :]).pixels, whole[40:424, 42:554])


@pytest.mark.parametrize("drawn_in", ["alpha", "colour"])
def test_shots_with_an_alpha_channel(drawn_in, tmp_path):
    """Either black ink of varying opacity, or colours whose alpha channel was left at zero."""
    greys = [load(shot).pixels for shot in SHOTS[:3]]
    frames = [np.dstack([0 * grey] * 3 + [~grey] if drawn_in == "alpha" else [grey] * 3 + [0 * grey]) for grey in greys]

    def prepare(stream):
        stream.codec_context.pix_fmt = "argb"

    found = chosen(film(tmp_path / "a.mov", held(frames, 1), "qtrle", prepare=prepare))
    assert [shot_in(pixels[:, :, 0], greys) for pixels in found.values()] == [0, 1, 2]


def test_tags_need_not_be_utf_8():
    assert load((MEDIA / "content-date.m4v").read_bytes().replace(b"Lavf", b"caf\xe9")).width == 512
