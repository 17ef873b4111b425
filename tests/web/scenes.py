"""Generated pictures for the tests of the page, with where things are in them."""

import cv2
import numpy as np

from benchmarks.generators.synthetic import text_page
from tests.helpers import emblem, pasted, photo

PLACES = [[(40, 30)], [], [(380, 500), (60, 80)], [(200, 300)]]  # of the emblem, on each page of the archive's PDF
EMBLEM_SIDE = 120
LETTERHEADS = {"letters/a.png": (40, 30), "letters/b.png": (330, 400)}
LETTERHEAD_SIDE = 170
FLAW = (200, 60, 40, 40)  # of the first print: it is black there in the second


def pictures():
    """Return the pictures of the fixture `mixed`, by name."""
    letters = {
        name: pasted(text_page(np.random.default_rng(x), 560, 640, 24), emblem(3), x, y, LETTERHEAD_SIDE)
        for name, (x, y) in LETTERHEADS.items()
    }
    recut, (x, y, width, height) = (0.6 * photo(4) + 60).astype(np.uint8), FLAW
    recut[y : y + height, x : x + width] = 0
    slant = cv2.getPerspectiveTransform(
        np.float32([(0, 0), (320, 0), (320, 240), (0, 240)]), np.float32([(40, 20), (380, 60), (370, 280), (20, 310)])
    )
    prints = {"prints/first.png": photo(4), "prints/recut.png": cv2.warpPerspective(recut, slant, (400, 330))}
    products = {
        "products/tea.png": product(5, 0),
        "products/tea again.png": product(5, 0),
        "products/jam.png": product(6, 1),
    }
    return letters | prints | products


def product(seed, label):
    return pasted(photo(seed, 240, 240), emblem(label), 80, 80, 80)


def shelf():
    """The jam at (30, 40) and the tea at (340, 60), each 240 pixels square."""
    return pasted(
        pasted(np.full((340, 620, 3), 200, np.uint8), product(6, 1), 30, 40, 240), product(5, 0), 340, 60, 240
    )


def key_of(index, name):
    return index[index.directory.parent / "photos" / name].keys[0]


def assert_only_the_flaw_is_bright(levels, left, top, width):
    """`levels` shows the difference of the two prints, in a window with this corner and width."""

    def mean_in(x, y, across, down):
        x, y, across, down = (round(value * levels.shape[1] / width) for value in (x - left, y - top, across, down))
        return levels[y : y + down, x : x + across].mean()

    flaw, elsewhere = mean_in(*FLAW), max(mean_in(30, 30, 120, 180), mean_in(180, 130, 110, 80))
    assert flaw > 5 * elsewhere, (flaw, elsewhere)
