import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import cbir
from benchmarks.generators.synthetic import DISTRACTIONS, illustrated_page, random_crop, text_page
from cbir.geometry.placement import corners, project
from tests.helpers import best, encoded, photo, save, tiny


@pytest.mark.parametrize("seed", range(12))
def test_a_crop_finds_its_source_and_its_place(library, seed):
    index, paths = library
    crop = random_crop(photo(seed), np.random.default_rng(seed))
    first, *others = index.search(crop.pixels)
    assert (first.path, first.id, first.verified, first.mirrored) == (
        paths[seed],
        str(paths[seed]),
        True,
        crop.mirrored,
    )
    assert np.abs(first.outline - crop.outline).max() < 3
    assert np.allclose(project(first.transform, corners(0, 0, *crop.pixels.shape[1::-1])), first.outline)
    assert {(hit.verified, hit.mirrored, hit.transform, hit.outline) for hit in others} == {(False, False, None, None)}


def test_a_known_homography_is_recovered_and_refining_is_what_does_it(library):
    outline = np.float32([[30, 20], [300, 50], [290, 200], [20, 230]])
    to_source = cv2.getPerspectiveTransform(np.float32(corners(0, 0, 320, 240)) - 0.5, outline - 0.5)
    view = cv2.warpPerspective(photo(2), to_source, (320, 240), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC)
    refined, affine = (library[0].search(view, refine=refine)[0].outline for refine in (True, False))
    assert np.abs(refined - outline).max() < 1.5 < 5 < np.abs(affine - outline).max()


def test_coordinates_are_those_of_large_upright_originals(tmp_path):
    large, tags = Image.fromarray(photo(0)).resize((3200, 2400), Image.Resampling.BICUBIC), Image.Exif()
    tags[0x0112] = 6
    path = save(tmp_path / "turned.jpg", np.rot90(np.asarray(large)), exif=tags)
    index = cbir.Index.build(tmp_path / "index", [path])
    for query, region in ((path, (1000, 500, 1200, 900)), (photo(0), (100, 50, 120, 90))):
        [hit] = index.search(query, region=region)
        assert np.abs(hit.outline - corners(1000, 500, 1200, 900)).max() < 4
        assert np.allclose(project(hit.transform, corners(*region)), hit.outline)


def test_a_mirrored_region_is_the_same_search(library):
    plain = library[0].search(photo(1), region=(30, 40, 150, 120))
    mirrored = library[0].search(photo(1)[:, ::-1], region=(140, 40, 150, 120))
    assert [(hit.id, hit.score, hit.inliers) for hit in plain] == [(hit.id, hit.score, hit.inliers) for hit in mirrored]
    assert (plain[0].mirrored, mirrored[0].mirrored) == (False, True)
    assert np.allclose(mirrored[0].outline, plain[0].outline[[1, 0, 3, 2]])


@pytest.mark.parametrize("seed", range(4))
def test_mirror_matching_can_be_switched_off(library, seed):
    index, paths = library
    for crop in (photo(seed)[:, :200], photo(seed)[:, 120:]):
        assert best(index, crop, mirror=False) == str(paths[seed])
        assert not index.search(crop[:, ::-1], mirror=False, verified_only=True)


def test_every_kind_of_query_gives_the_same_hits(library):
    index, paths = library
    queries = [str(paths[5]), paths[5].read_bytes(), Image.open(paths[5]), photo(5), photo(5) / 255]
    assert index.search_many(queries, k=4) == [index.search(paths[5], k=4)] * 5
    assert index.search(paths[5], k=None)[:4] == index.search(paths[5], k=4)


def test_no_match_and_no_keypoints(library):
    assert not any(hit.verified for hit in library[0].search(photo(99)))
    assert not any(hit.verified for hit in library[0].search(photo(0), verify=False))
    for blank in (np.zeros((100, 100)), np.zeros((1, 1)), np.ones((8, 9000), bool)):
        assert library[0].search(blank) == []


@pytest.mark.parametrize("options", [{"k": 0}, {"k": 1.5}, {"method": "no"}, {"verify": False, "verified_only": True}])
def test_bad_options(library, options):
    with pytest.raises(cbir.InputError):
        library[0].search(photo(0), **options)


def test_exclude_self_keeps_copies_and_ties_go_by_id(build, tmp_path, symlinks):
    own = save(tmp_path / "photos/b.png", tiny(0))
    copies = [shutil.copy(own, tmp_path / "photos" / name) for name in ("c.png", "a.png")]
    build([*copies, own])
    index = build([("entry", tiny(1))])
    (tmp_path / "link.png").symlink_to(own)
    assert [hit.path.name for hit in index.search(own, k=2)] == ["a.png", "b.png"]
    for query in (own, tmp_path / "link.png", Image.open(own)):
        assert [hit.path.name for hit in index.search(query, k=2, exclude_self=True)] == ["a.png", "c.png"]
    assert best(index, tiny(1), exclude_self=True) is None


def test_every_match_is_listed_however_many(build):
    copies = [(f"copy {number}", np.roll(tiny(0), (number % 15, number // 15), (0, 1))) for number in range(230)]
    index = build([*copies, *((seed, tiny(seed)) for seed in range(1, 30))])
    assert {hit.id for hit in index.search(tiny(0), k=None, verified_only=True)} == {name for name, _ in copies}
    assert all(hit.verified for hit in index.search(tiny(0), k=225))


def test_many_near_copies_do_not_blunt_the_vocabulary(build):
    random = np.random.default_rng(0)
    frames = [(tiny(0) + random.normal(0, 3, tiny(0).shape)).clip(0, 255).astype(np.uint8) for _ in range(151)]
    alone = build([(0, frames[0])]).search(frames[150])[0].inliers
    assert build(enumerate(frames[:150])).search(frames[150], k=75)[-1].inliers > 0.7 * alone


def test_expansion_raises_an_image_that_resembles_a_verified_hit_without_verifying_it(tmp_path):
    # The query is half hidden; two hits show it whole, and another shows only the hidden half.
    query = photo(0).copy()
    query[:, 150:] = 128
    entries = [
        ("whole", photo(0)),
        ("whole too", photo(0)[5:]),
        ("hidden half", photo(0)[:, 170:]),
        *((seed, photo(seed)) for seed in range(1, 30)),
    ]
    index = cbir.Index.build(tmp_path / "index", entries)
    plain, expanded = ({hit.id: hit for hit in index.search(query, None, expand=on)} for on in (False, True))
    before, after = (
        hits["hidden half"].score / np.median([hit.score for name, hit in hits.items() if name.isdigit()])
        for hits in (plain, expanded)
    )
    assert before < 3 < 10 < after  # from the level of unrelated pictures, among which its rank is chance
    assert list(expanded).index("hidden half") == 2
    assert expanded["hidden half"].score > 3 * plain["hidden half"].score
    assert not expanded["hidden half"].verified


@pytest.mark.parametrize("distraction", DISTRACTIONS)
def test_what_unrelated_photos_share_does_not_verify_them(tmp_path, distraction):
    random = np.random.default_rng(0)
    images = [DISTRACTIONS[distraction](photo(seed, 480, 360), random) for seed in range(6)]
    index = cbir.Index.build(tmp_path / "index", enumerate(images))
    for number, pixels in enumerate(images):
        hits = index.search(encoded(pixels, "JPEG", quality=80), verified_only=True)
        assert [hit.id for hit in hits] == [str(number)]


def test_under_a_tiled_watermark_only_the_true_source_of_a_crop_is_verified(tmp_path):
    random = np.random.default_rng(0)
    images = [DISTRACTIONS["tiled watermark"](photo(seed, 480, 360), random) for seed in range(6)]
    index = cbir.Index.build(tmp_path / "index", enumerate(images))
    for hand in (1, -1):
        hits = index.search(encoded(images[2][40:, 60:][:, ::hand], "JPEG", quality=60), verified_only=True)
        assert [(hit.id, hit.mirrored) for hit in hits] == [("2", hand < 0)]


def test_one_picture_at_the_same_place_on_two_different_pages_is_verified():
    pages = [text_page(np.random.default_rng(seed), 620, 877, 30).copy() for seed in (0, 1)]
    for page in pages:
        page[300:540, 150:470] = photo(0)
    assert cbir.match(*pages).verified


def test_a_small_picture_is_found_on_a_text_page(tmp_path):
    pages = [illustrated_page(photo(seed), np.random.default_rng(seed)) for seed in range(2)]
    index = cbir.Index.build(tmp_path / "index", [(at, page) for at, (page, _) in enumerate(pages)])
    [hit] = index.search(photo(1), verified_only=True)
    assert hit.id == "1"
    assert np.abs(hit.outline - pages[1][1]).max() < 5


@pytest.mark.parametrize("degrees", [25, 90, 135, 200, 310])
def test_a_turned_query_is_described_again_and_matches_about_as_well(library, degrees):
    index, paths = library

    def first(turn):
        return index.search(Image.fromarray(photo(3)).rotate(turn, Image.Resampling.BICUBIC).crop((80, 40, 240, 200)))[
            0
        ]

    turned = first(degrees)
    assert (turned.path, turned.verified) == (paths[3], True)
    assert turned.inliers > 0.7 * first(5).inliers
