"""Seeded edits that make a copy of a picture, and the pairwise score of groups of duplicates."""

import io
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from math import comb
from typing import cast

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

Random = np.random.Generator
Edit = Callable[[Image.Image, Random], Image.Image]
_CAPTIONS = ("When the holiday finally starts", "Summer 2009, day three", "example.org/gallery", "DO NOT COPY")
_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)
_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSansMono", "STIXGeneral", None)


def any_font(size: float, random: Random) -> ImageFont.FreeTypeFont:
    """One of matplotlib's, or Pillow's own."""
    if name := _FONTS[random.integers(len(_FONTS))]:
        return ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/{name}.ttf", max(size, 6))
    return cast(ImageFont.FreeTypeFont, ImageFont.load_default(max(size, 6)))


def resized(image: Image.Image, random: Random) -> Image.Image:
    return ImageOps.scale(image, random.uniform(0.3, 0.8))


def recompressed(image: Image.Image, random: Random) -> Image.Image:
    image.save(content := io.BytesIO(), "JPEG", quality=int(random.integers(15, 50)))
    return Image.open(content).convert("RGB")


def recoloured(image: Image.Image, random: Random) -> Image.Image:
    if random.random() < 0.4:
        return ImageOps.colorize(image.convert("L"), "black", ("white", "wheat")[random.integers(2)])
    for enhancer in (ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness):
        image = enhancer(image).enhance(random.uniform(0.65, 1.35))
    return Image.fromarray((np.asarray(image) * random.uniform(0.8, 1.1, 3)).clip(0, 255).astype(np.uint8))


def cropped(image: Image.Image, random: Random) -> Image.Image:
    size = np.array(image.size) * random.uniform(0.5, 0.9, 2)
    corner = random.uniform(0, image.size - size)
    left, top, right, bottom = map(round, (*corner, *(corner + size)))
    return image.crop((left, top, right, bottom))


def rotated(image: Image.Image, random: Random) -> Image.Image:
    angle = 90 * random.integers(1, 4) if random.random() < 0.4 else random.uniform(3, 45) * random.choice([-1, 1])
    return image.rotate(float(angle), Image.Resampling.BICUBIC, expand=bool(angle % 90 == 0 or random.integers(2)))


def mirrored(image: Image.Image, random: Random) -> Image.Image:
    return ImageOps.mirror(image)


def framed(image: Image.Image, random: Random) -> Image.Image:
    return ImageOps.expand(
        image, round(image.width * random.uniform(0.03, 0.15)), tuple(random.integers(0, 256, 3).tolist())
    )


def captioned(image: Image.Image, random: Random) -> Image.Image:
    """In a band below the picture, or across it."""
    band, text = round(image.height * 0.18) * int(random.integers(2)), _CAPTIONS[random.integers(len(_CAPTIONS))]
    result, font = ImageOps.expand(image, (0, 0, 0, band), "white"), ImageFont.load_default(max(6, image.width / 17))
    place = (image.width / 2, image.height + band / 2 if band else image.height * random.uniform(0.1, 0.9))
    ImageDraw.Draw(result).text(
        place, text, "black" if band else "white", font, "mm", stroke_width=not band, stroke_fill="black"
    )
    return result


def watermarked(image: Image.Image, random: Random) -> Image.Image:
    """With a line of text anywhere: plain, outlined, translucent or on a band."""
    result, text, style = image.copy(), _CAPTIONS[random.integers(len(_CAPTIONS))], random.integers(4)
    draw, font = ImageDraw.Draw(result, "RGBA"), any_font(image.width * random.uniform(0.035, 0.08), random)
    x, y = random.uniform((0.35, 0.06), (0.65, 0.94)) * image.size
    if style == 3:
        draw.rectangle((0, y - font.size, image.width, y + font.size), (0, 0, 0, int(random.choice([128, 255]))))
    colour = ("white", "yellow", "red", "black")[random.integers(4 if style == 0 else 2)]
    layer = Image.new("RGBA", image.size)
    outline = round(font.size / 14) * int(style == 1)
    ImageDraw.Draw(layer).text((x, y), text, colour, font, "mm", stroke_width=outline, stroke_fill="black")
    result.paste(layer, mask=layer.getchannel("A").point(lambda alpha: alpha * (0.55 if style == 2 else 1)))
    return result


def enlarged(image: Image.Image, random: Random) -> Image.Image:
    return ImageOps.scale(image, random.uniform(1.25, 2), _FILTERS[random.integers(3)])


def softened(image: Image.Image, random: Random) -> Image.Image:
    """Reduced to a quarter and enlarged back."""
    resampling = _FILTERS[random.integers(3)]
    return ImageOps.scale(image, 0.25, resampling).resize(image.size, resampling)


def trimmed(image: Image.Image, random: Random) -> Image.Image:
    """By five pixels on one side."""
    left, top, right, bottom = (5 * (np.arange(4) == random.integers(4))).tolist()
    return image.crop((left, top, image.width - right, image.height - bottom))


def web_copy(image: Image.Image, random: Random) -> Image.Image:
    """Cropped, reduced to 200 pixels, watermarked and compressed."""
    small = ImageOps.contain(cropped(image, random), (200, 200))
    draw, centre = ImageDraw.Draw(small, "RGBA"), (small.width / 2, small.height * random.uniform(0.3, 0.9))
    draw.text(centre, "example.org", (255, 255, 255, 160), ImageFont.load_default(small.width / 8), "mm")
    small.save(content := io.BytesIO(), "JPEG", quality=60)
    return Image.open(content).convert("RGB")


EDITS: dict[str, Edit] = {
    edit.__name__: edit
    for edit in (
        *(resized, recompressed, recoloured, cropped, rotated, mirrored, framed, captioned),
        *(watermarked, enlarged, softened, trimmed),
    )
}


def pairwise(groups: Iterable[Sequence[Hashable]], source_of: Mapping[Hashable, Hashable]) -> tuple[float, float]:
    """Precision and recall over pairs of images. Two are copies if `source_of` gives them the same source."""
    found = right = 0
    for group in groups:
        found += comb(len(group), 2)
        right += sum(comb(count, 2) for count in Counter(source_of[image] for image in group).values())
    true = sum(comb(count, 2) for count in Counter(source_of.values()).values())
    return right / found if found else 1.0, right / true if true else 1.0
