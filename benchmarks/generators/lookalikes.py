"""Seeded pairs of pictures that look alike and are not copies."""

import math
from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw

from benchmarks.generators.copies import Random, any_font
from benchmarks.generators.synthetic import text_page

Two = tuple[Image.Image, Image.Image]
Lookalike = Callable[[Image.Image, Image.Image, Random], Two]  # from a photo, and another to take things from
_ITEMS = ("Bolts", "Hinges", "Paint", "Labour", "Delivery", "Timber", "Glass", "Deposit")


def exposed(image: Image.Image, noise: float, random: Random) -> Image.Image:
    """With a sensor's noise, in grey levels. Demosaicing makes part of it common to the channels."""
    grain = random.standard_normal((image.height, image.width, 4), np.float32)
    common = random.uniform(0, 0.9)
    mixed = noise * (math.sqrt(1 - common) * grain[..., :3] + math.sqrt(common) * grain[..., 3:])
    return Image.fromarray((np.asarray(image) + mixed + 0.5).clip(0, 255).astype(np.uint8))


def tripod(photo: Image.Image, _other: Image.Image, random: Random) -> Two:
    """A still scene twice: only the noise differs, and sometimes the light a little."""
    noise, gain = random.uniform(2, 6), 1 + random.normal(0, 0.02) * random.integers(2)
    return exposed(photo, noise, random), exposed(photo.point(lambda level: level * gain), noise, random)


def with_subject(photo: Image.Image, other: Image.Image, random: Random) -> Image.Image:
    """Something that covers 1 to 12% of the frame."""
    area, aspect = photo.width * photo.height * 0.01 * 12 ** random.random(), 2 ** random.uniform(-1.6, 1.3)
    width = min(round(math.sqrt(1.3 * area * aspect)), photo.width - 1)
    height = min(round(math.sqrt(1.3 * area / aspect)), photo.height - 1)
    draw, shape = ImageDraw.Draw(mask := Image.new("L", (width, height))), random.integers(4)
    if shape < 2:
        (draw.ellipse, draw.rectangle)[shape]((0, 0, width, height), 255)
    else:
        turns, reach = np.linspace(0, 2 * math.pi, 14, endpoint=False), random.uniform(0.6, 1, 14)
        points = (1 + reach * np.array([np.cos(turns), np.sin(turns)])).T * (width / 2, height / 2)
        draw.polygon(points.ravel().tolist(), 255)
    if random.random() < 0.2:
        thing = Image.new("RGB", mask.size, tuple(random.integers(0, 256, 3).tolist()))
    else:
        corner = random.uniform(0, 0.5, 2) * other.size
        thing = other.resize(mask.size, box=(*corner, *(corner + random.uniform(0.15, 0.5) * np.array(other.size))))
    result = photo.copy()
    result.paste(thing, (int(random.integers(photo.width - width)), int(random.integers(photo.height - height))), mask)
    return result


def passer_by(photo: Image.Image, other: Image.Image, random: Random) -> Two:
    """A fixed camera, without and with a subject. Its noise may be too faint to show."""
    noise = random.uniform(0, 3)
    return exposed(photo, noise, random), exposed(with_subject(photo, other, random), noise, random)


def second_view(photo: Image.Image, shake: float, random: Random) -> tuple[Image.Image, Image.Image, np.ndarray]:
    """Two frames from a camera that moves by about `shake` radians, and roughly the transform between them."""
    size = np.array(photo.size)
    focal, half = random.uniform(0.8, 2) * size.max(), size / 2
    lens = np.array([[focal, 0, half[0]], [0, focal, half[1]], [0, 0, 1]])
    turn = cv2.Rodrigues(random.normal(0, shake, 3) * (0.7, 0.7, 0.5))[0]
    zoom = np.diag([*[1 + random.normal(0, shake / 2)] * 2, 1])
    back = lens @ zoom @ turn @ np.linalg.inv(lens)
    grid = (np.moveaxis(np.indices(photo.size[::-1], np.float32)[::-1], 0, -1) - half) * 0.88 + half
    depth = cv2.resize(random.normal(0, 1, (4, 5)), photo.size, interpolation=cv2.INTER_CUBIC)
    parallax = depth[..., None] * random.normal(0, shake * size.max() * random.uniform(0.01, 0.15), 2)
    frames, noise = [], random.uniform(0.5, 3)
    for places, gain in ((grid, 1.0), (cv2.perspectiveTransform(grid, back) + parallax, random.uniform(0.9, 1.1))):
        seen = cv2.remap(np.asarray(photo), places.astype(np.float32), None, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)
        frames.append(exposed(Image.fromarray(cv2.convertScaleAbs(seen, alpha=gain)), noise, random))
    shares = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], np.float32)
    there = (cv2.perspectiveTransform(((shares * size - half) * 0.88 + half)[None], back)[0] - half) / 0.88 + half
    linear = np.linalg.lstsq(np.c_[there / size, np.ones(4)], shares)[0].T
    return frames[0], frames[1], np.vstack([linear, [0, 0, 1]])


def burst(photo: Image.Image, _other: Image.Image, random: Random) -> Two:
    return second_view(photo, 0.004 * 10 ** random.random(), random)[:2]


def dark(photo: Image.Image, other: Image.Image, random: Random) -> Two:
    """Unrelated, and nearly black."""
    gain, noise, size = random.uniform(0.01, 0.06), random.uniform(0.5, 3), photo.size
    first, second = (
        exposed(each.resize(size).point(lambda level: level * gain), noise, random) for each in (photo, other)
    )
    return first, second


@cache
def _small_print(seed: int) -> Image.Image:
    return Image.fromarray(text_page(np.random.default_rng(seed), 620, 300, 14))


def invoice(_photo: Image.Image, _other: Image.Image, random: Random) -> Two:
    """One digit differs."""
    width = int(random.choice([620, 827, 1240]))
    page, unit = Image.new("RGB", (width, round(width * 1.414)), "white"), width / 100
    page.paste(_small_print(int(random.integers(40))).resize((width, width // 2)), (0, round(88 * unit)))
    draw, font = ImageDraw.Draw(page), any_font(random.uniform(1.7, 2.6) * unit, random)
    draw.text((8 * unit, 8 * unit), f"INVOICE {random.integers(10**5)}", "black", any_font(5 * unit, random))
    for row in range(int(random.integers(4, 9))):
        down = (26 + 5 * row) * unit
        draw.text((8 * unit, down), f"{_ITEMS[random.integers(8)]} x {random.integers(1, 99)}", "black", font)
        draw.text((70 * unit, down), f"{random.uniform(10, 999):.2f}", "black", font)
        draw.line((8 * unit, down + 4 * unit, 92 * unit, down + 4 * unit), "grey")
    digits, at, pages = list(f"{random.uniform(1000, 9999):,.2f}"), random.choice([0, 2, 3, 4, 6, 7]), []
    for digits[at] in random.permutation(list("123456789"))[:2]:
        pages.append(page.copy())
        ImageDraw.Draw(pages[-1]).text((62 * unit, 76 * unit), f"Total {''.join(digits)}", "black", font)
    return pages[0], pages[1]


def card(photo: Image.Image, _other: Image.Image, random: Random) -> Two:
    """One photo under two labels, whose number or words differ."""
    font, place = any_font(photo.width * random.uniform(0.04, 0.14), random), random.uniform(0.3, 0.7, 2) * photo.size
    form = ("{}", "Table {}", "No. 10{}", None)[random.integers(4)]
    texts = [form.format(at + 1) if form else _ITEMS[at] for at in random.permutation(8)[:2]]
    box, cards = np.array(font.getbbox("Table 888", anchor="mm")) + np.tile(place, 2) + (-4, -6, 4, 6), []
    for text in texts:
        cards.append(photo.copy())
        (draw := ImageDraw.Draw(cards[-1])).rectangle(box.tolist(), "white", "black")
        draw.text(place.tolist(), text, "black", font, "mm")
    return cards[0], cards[1]


LOOKALIKES: dict[str, Lookalike] = {
    make.__name__.replace("_", "-"): make for make in (dark, invoice, card, passer_by, tripod, burst)
}
