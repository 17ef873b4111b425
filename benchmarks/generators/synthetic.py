"""Generated pictures and edits whose right answer is known. All are RGB arrays, repeatable from a generator."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from cbir.geometry.placement import corners, project

_WORDS = """the of and to in a is that for it as was with be by on not he this are or his from at which but have an they
you were her she there been one all we their has would when if so no what up out who them some time into only could
other than then about these two may first any like now such over our even most made after also did many before must
through back years where much your way well down should because each just those people how too little state good very
make world still own see work long here between both life being under never day same another know while last might
great old year come since against right used take three government development information understanding particular
community experience important different national university following photograph collection catalogue manuscript"""


class Crop(NamedTuple):
    pixels: np.ndarray
    outline: np.ndarray  # its corners in the source
    mirrored: bool


def scene(random: np.random.Generator, width: int = 320, height: int = 240) -> np.ndarray:
    """Overlapping shapes of many sizes on a cloudy ground: a stand-in for a photo."""
    pixels = cv2.resize(random.integers(0, 256, (6, 8, 3), np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
    for size in np.sort(np.exp(random.uniform(math.log(4), math.log(45), width * height // 300)))[::-1]:
        points = random.uniform((0, 0), (width, height)) + random.uniform(-size, size, (random.integers(3, 7), 2))
        cv2.fillPoly(pixels, [points.astype(np.int32)], random.integers(0, 256, 3).tolist(), cv2.LINE_AA)
    return pixels


def random_crop(source: np.ndarray, random: np.random.Generator) -> Crop:
    """A tenth of the area or more, turned by any angle, scaled 0.5 to 2, and mirrored half of the time."""
    height, width = source.shape[:2]
    angle, scale, mirrored = random.uniform(0, 2 * math.pi), 2 ** random.uniform(-1, 1), bool(random.integers(2))
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    for _ in range(1000):  # until the turned box lies inside the source
        area, aspect = width * height * 0.1 * 10 ** random.random(), 2 ** random.uniform(-0.6, 0.6)
        box = np.array([math.sqrt(area * aspect), math.sqrt(area / aspect)])
        reach = np.abs(turn) @ box / 2
        if (2 * reach <= (width, height)).all():
            break
    else:
        turn, box = np.eye(2), np.array([width, height]) / 3
        reach = box / 2
    size = np.rint(box * scale).astype(int)
    linear = turn @ np.diag([-1 if mirrored else 1, 1]) / scale
    to_source = np.eye(3)
    to_source[:2] = np.c_[linear, random.uniform(reach, (width, height) - reach) - linear @ size / 2]
    # Sampled at twice the size and averaged down, as an editor would, so that shrinking does not alias.
    doubled = tuple(2 * size)
    warp = (to_source @ np.diag([0.5, 0.5, 1]))[:2].ravel().tolist()
    image = Image.fromarray(source).transform(doubled, Image.Transform.AFFINE, warp, Image.Resampling.BICUBIC)
    return Crop(np.asarray(image.reduce(2)), project(to_source, corners(0, 0, *size)), mirrored)


def text_page(random: np.random.Generator, width: int = 1240, height: int = 1754, lines: int = 55) -> np.ndarray:
    """Lines of common words, with their natural skew, in one font."""
    page, words = Image.new("RGB", (width, height), "white"), _WORDS.split()
    pitch, margin = height / (lines + 6), width // 12
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(pitch * 0.72)
    odds = 1 / np.arange(5, len(words) + 5)
    for line in range(lines):
        chosen = random.choice(words, 24, p=odds / odds.sum()).tolist()
        ends = np.cumsum([font.getlength(f"{word} ") for word in chosen])
        draw.text((margin, pitch * (line + 3)), " ".join(chosen[: (ends < width - 2 * margin).sum()]), "black", font)
    return np.asarray(page)


def illustrated_page(picture: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A text page with `picture` on it at a tenth of the page's height, and the picture's corners there."""
    page = Image.fromarray(text_page(random))
    size = (min(round(picture.shape[1] / picture.shape[0] * page.height / 10), page.width - 220), page.height // 10)
    left, top = (int(random.integers(100, limit - side - 100)) for limit, side in zip(page.size, size, strict=True))
    small = Image.fromarray(picture).resize(size, Image.Resampling.LANCZOS)
    page.paste(ImageOps.expand(small, 8, "white"), (left - 8, top - 8))
    return np.asarray(page), corners(left, top, *size)


def stamped(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """In a patterned frame, with a camera's timestamp: the same for every photo."""
    image = Image.fromarray(photo)
    draw, unit = ImageDraw.Draw(image), max(image.size) / 100
    for inset, colour in ((0, "white"), (1.5, "black"), (2.2, "white")):
        box = (inset * unit, inset * unit, image.width - inset * unit, image.height - inset * unit)
        draw.rectangle(box, outline=colour, width=round(1.5 * unit))
    for x in np.arange(2 * unit, image.width, 5 * unit):
        for y in (1.5 * unit, image.height - 1.5 * unit):
            draw.regular_polygon((x, y, 1.3 * unit), 3 + round(x / unit) % 3, x, "navy")
    corner, font = (image.width - 6 * unit, image.height - 6 * unit), ImageFont.load_default(5 * unit)
    draw.text(corner, "2009/07/14 16:42:08", "orange", font, "rs", stroke_width=1, stroke_fill="black")
    return np.asarray(image)


def watermarked(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With an agency's mark across the middle: the same for every photo."""
    image = Image.fromarray(photo)
    font, centre = ImageFont.load_default(image.width / 12), (image.width / 2, image.height / 2)
    ImageDraw.Draw(image).text(centre, "Sample Archive 1987", "white", font, "mm", stroke_width=2, stroke_fill="black")
    return np.asarray(image)


def _proofed(photo: np.ndarray, size: float, degrees: float, places: np.ndarray) -> np.ndarray:
    """Under a slanted mark at each of `places`. Those and `size` are in widths of the photo, from its centre."""
    image = Image.fromarray(photo)
    side, font = 2 * max(image.size), ImageFont.load_default(image.width * size)
    draw = ImageDraw.Draw(layer := Image.new("RGBA", (side, side)))
    for place in (side / 2 + places * image.width).tolist():
        draw.text(place, "Proof: do not copy", "white", font, "mm", stroke_width=1, stroke_fill="black")
    layer = layer.rotate(degrees, Image.Resampling.BICUBIC)
    image.paste(layer, ((image.width - side) // 2, (image.height - side) // 2), layer)
    return np.asarray(image)


def diagonally_watermarked(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With one mark from corner to corner, after a crop to one of three shapes."""
    height, width = photo.shape[:2]
    photo = photo[:, : min(width, round(height * random.choice([0.75, 1, 1.5])))]
    slope = math.atan2(*photo.shape[:2])
    return _proofed(photo, 0.1 / math.cos(slope), math.degrees(slope), np.zeros((1, 2)))


def watermarked_all_over(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With rows of one mark, as a stock agency's previews have."""
    rows, columns = np.mgrid[-4:5, -2:2].reshape(2, -1)
    return _proofed(photo, 0.055, 15, np.stack([0.55 * (columns + rows % 2 / 2), 0.2 * rows], axis=1))


def captioned(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Above a band of text that differs from photo to photo."""
    return np.vstack([photo, text_page(random, photo.shape[1], photo.shape[0] // 2, 5)])


def tiled(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With a third or more covered by the same brick pattern, shifted at random."""
    height, width = photo.shape[:2]
    brick = max(height, width) // 20
    y, x = np.mgrid[:height, :width] + random.integers(0, 4 * brick, (2, 1, 1))
    row = y // (brick // 2)
    mortar = (y % (brick // 2) < 2) | ((x + row % 2 * (brick // 2)) % brick < 2)
    wall = np.where(mortar[..., None], (215, 210, 200), (140, 60, 45)) + random.normal(0, 3, (height, width, 1))
    covered = np.arange(height)[:, None, None] > height * random.uniform(0.4, 0.67)
    return np.where(covered, wall.clip(0, 255), photo).astype(np.uint8)


# Things that unrelated photos share, and that must not make them a match.
DISTRACTIONS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "frame and timestamp": stamped,
    "watermark": watermarked,
    "diagonal watermark": diagonally_watermarked,
    "tiled watermark": watermarked_all_over,
    "caption": captioned,
    "brick texture": tiled,
    "text page": lambda photo, random: text_page(random, 620, 877, int(random.choice([20, 40]))),
}


def signed(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With a photographer's mark of some size, tone and opacity, in the middle or near a corner or an edge."""
    image = Image.fromarray(photo)
    x, y = random.choice([0.5, 0.2, 0.8]) * image.width, random.choice([0.5, 0.08, 0.92]) * image.height
    font = ImageFont.load_default(image.width * random.uniform(0.04, 0.07))
    text = "\n".join(" ".join(random.choice(_WORDS.split(), 3)).title() for _ in range(random.integers(1, 3)))
    colour = (*[int(random.choice([0, 255, 255]))] * 3, int(random.integers(150, 256)))
    ImageDraw.Draw(layer := Image.new("RGBA", image.size)).text((x, y), text, colour, font, "mm", stroke_width=1)
    image.paste(layer, (0, 0), layer)
    return np.asarray(image)


def badged(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With an opaque logo in one corner, as a shop or a broadcaster adds."""
    side, badge = round(photo.shape[1] * random.uniform(0.12, 0.2)), scene(random, 200, 120)
    badge = np.asarray(Image.fromarray(badge).resize((side, side * 3 // 5), Image.Resampling.LANCZOS))
    corner = (photo := photo.copy())[:: random.choice([1, -1]), :: random.choice([1, -1])]
    corner[8 : 8 + len(badge), 8 : 8 + side] = badge
    return photo


def footed(page: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With an archive's small stamp at the very top or bottom, to the left or right."""
    image, text = Image.fromarray(page), " ".join(random.choice(_WORDS.split(), 6)).upper()
    font, corner = ImageFont.load_default(image.height * random.uniform(0.011, 0.016)), random.integers(2, size=2)
    place = (np.where(corner, 0.99, 0.012) * image.size).tolist()
    ImageDraw.Draw(image).text(place, text, "black", font, "lr"[corner[0]] + "ts"[corner[1]], stroke_width=0.4)
    return np.asarray(image)


def with_picture(photo: np.ndarray, random: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    """With a real thing at a place that the generator decides, away from the rim."""
    image, share = Image.fromarray(photo), random.uniform(0.2, 0.4)
    small = ImageOps.contain(Image.fromarray(picture), (side := round(share * image.width), side))
    image.paste(small, (random.uniform(0.3, 0.7, 2) * image.size - np.divide(small.size, 2)).astype(int).tolist())
    return np.asarray(image)


def barred(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Behind upright bars or a grid, which hide up to a half."""
    pitch, share = photo.shape[1] / random.uniform(5, 30), random.uniform(0.15, 0.5)
    y, x = (np.indices(photo.shape[:2]) + random.uniform(0, pitch)) % pitch < share * pitch
    return np.where((x | (y & (share < 0.25)))[..., None], np.uint8(random.integers(256)), photo)


def half_hidden(photo: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With up to two thirds of it covered from one side."""
    view = np.rot90(photo := photo.copy(), int(random.integers(4)))
    view[: round(len(view) * random.uniform(0.3, 0.67))] = random.integers(256, size=3)
    return photo


# What is drawn on a photo, and so stays at its place in the frame.
OVERLAYS = {name: draw for name, draw in DISTRACTIONS.items() if "stamp" in name or "watermark" in name}
OVERLAYS |= {"signature": signed, "badge": badged, "footer": footed}
