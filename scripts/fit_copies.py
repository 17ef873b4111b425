"""How `cbir/duplicates/model.json` was made: `python -m scripts.fit_copies`.

It learns from generated edits and lookalikes of the CC0 and public-domain photos that come with scikit-image, and of
drawn scenes. It prints each question's errors on a second set.
"""

import argparse
import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from scipy.optimize import minimize
from scipy.special import expit
from skimage import data

from benchmarks.generators import copies, lookalikes
from benchmarks.generators.copies import Random
from benchmarks.generators.synthetic import scene
from cbir.duplicates.alignment import grey_of, inverse
from cbir.duplicates.borders import surround_of
from cbir.duplicates.differences import Differences, artwork_of, changed_regions
from cbir.duplicates.forensics import descent_of, detail_of
from cbir.duplicates.measurements import Pair
from cbir.duplicates.parameters import MODEL_FILE
from cbir.duplicates.provenance import ComparedImage, Provenance
from cbir.images import read_metadata

PHOTOS = (
    *("astronaut", "camera", "chelsea", "coffee", "rocket") * 3,
    *("hubble_deep_field", "immunohistochemistry", "retina", "coins", "brick", "grass", "gravel", "clock", "cell"),
)
# Each question's quantities, and how much more it costs to miss a yes than a no. A weight has the sign that is given,
# so that no quantity argues the wrong way in a case unlike any of these.
QUESTIONS = {
    "unrelated": ("+discord +broad mismatch +sheared +astride -compression", 0.5),
    "another view": ("±mismatch +drift +tilted +tilt shows +sheared +astride ±size -compression", 1.5),
    "another view, tiny": ("+drift +tilt shows +astride ±size -compression", 0.6),
    "another blank": ("+distance +unshared -compression", 4),
    "another exposure": ("+own noise +plain noise -busy noise -texture -lopsided -recoloured -compression", 0.7),
    "another exposure, saved alike": ("+plain noise ±busy noise -one lost more -recoloured", 6),
    "differs somewhere": ("+surprise +depth", 0.7),
    "a subject": ("-elongation -level +solidity -framing -outshining", 1),
    "other print": ("-elongation -one-sidedness -outshining +print nearby +print all over -framing", 2.5),
    "a sticker": ("+flat +further colours +vivid +hiding -flat beneath", 1),
    "the marked one": ("+edges +sharpest edges +fill +black or white", 1),
    "a border": ("+seam -roughness +plainness", 1),
    "more detail": ("+kept +beyond ±scale", 1),
    "the source": ("-overshoot -gained +gaps +coarser, and no poorer", 1),
    "the source of a recolouring": ("-overshoot -gained +gaps ±step +clipped -range", 1),
}
_SIGNS = {"+": (0, None), "-": (None, 0), "±": (None, None)}
_RIDGE = 0.05
Example = tuple[str, dict[str, float], bool]  # a question, the quantities and the answer


@cache
def _loaded(name: str) -> Image.Image:
    return Image.fromarray(getattr(data, name)()).convert("RGB")


def _sky(size: tuple[int, int], random: Random) -> Image.Image:
    colours = (
        random.uniform(30, 230, 3) + random.normal(0, random.uniform(3, 25), (3, 2, 1)) + random.normal(0, 4, (3, 2, 3))
    )
    return Image.fromarray(cv2.resize(colours, size, interpolation=cv2.INTER_CUBIC).clip(0, 255).astype(np.uint8))


def picture(random: Random, width: int | None = None) -> Image.Image:
    """A part of a photo or a drawn scene; some in other colours, or partly under plain sky."""
    width = width or int(random.choice([192, 256, 320, 400, 512]))
    size = width, round(width * random.choice([0.67, 0.75, 1]))
    if random.random() < 0.08:
        image = Image.fromarray(scene(random, *size))
    else:
        photo = _loaded(PHOTOS[random.integers(len(PHOTOS))])
        span = np.array(size) * min(photo.width / size[0], photo.height / size[1]) * random.uniform(0.7, 0.999)
        corner = random.uniform(0, photo.size - span)
        image = photo.resize(size, Image.Resampling.LANCZOS, (*corner, *(corner + span)))
        image = Image.fromarray(np.asarray(image)[..., random.permutation(3)])
    if random.random() < 0.35:
        ground = cv2.resize(
            random.normal(size=(3, 4)) + np.linspace(1, -1, 3)[:, None], size, interpolation=cv2.INTER_CUBIC
        )
        image.paste(_sky(size, random), mask=Image.fromarray(((ground * 20 + 0.5).clip(0, 1) * 255).astype(np.uint8)))
    return image


def saved(image: Image.Image, quality: int) -> ComparedImage:
    """Without loss at a quality above 98."""
    if quality > 98:
        return ComparedImage(np.asarray(image), image.size, Provenance())
    image.save(content := io.BytesIO(), "JPEG", quality=int(quality))
    return ComparedImage(
        np.asarray(Image.open(content)), image.size, Provenance.of(read_metadata(content.getvalue()), image.size)
    )


def _quality(random: Random, least: int = 70) -> int:
    return int(random.integers(least, 104))


def _like(shot: ComparedImage, random: Random) -> int:
    """Often the quality at which this was saved."""
    if random.random() < 0.65:
        return _quality(random, 60)
    return next((quality for quality in range(70, 99) if _steps(quality) == shot.provenance.steps), 99)


@cache
def _steps(quality: int) -> tuple[int, ...]:
    return saved(Image.new("RGB", (8, 8)), quality).provenance.steps


def _original(random: Random) -> tuple[ComparedImage, Image.Image]:
    shot = saved(lookalikes.exposed(picture(random), random.uniform(0, 3), random), _quality(random, 78))
    return shot, Image.fromarray(shot.pixels)


def _box(size: tuple[int, int], left: int, top: int, right: int, bottom: int) -> np.ndarray:
    """From that box of a picture to the whole."""
    return np.array([[right - left, 0, left], [0, bottom - top, top], [0, 0, 1]]) / [[size[0]], [size[1]], [1]]


def reframed(image: Image.Image, how: str, random: Random) -> tuple[Image.Image, np.ndarray]:
    """With the transform back to `image`."""
    size, fill = np.array(image.size), tuple(random.integers(0, 256, 3).tolist())
    if how == "turned":
        angle = random.uniform(0.5, 8) if random.random() < 0.3 else random.uniform(3, 45)
        result = image.rotate(angle, Image.Resampling(random.choice([2, 3])), expand=bool(random.integers(2)))
        cosine, sine, back = math.cos(math.radians(angle)), math.sin(math.radians(angle)), np.eye(3)
        back[:2, :2] = np.array([[cosine, -sine], [sine, cosine]]) * result.size / size[:, None]
        back[:2, 2] = 0.5 - back[:2, :2].sum(axis=1) / 2
        return result, back
    if how == "framed":
        widths = np.rint(
            random.uniform(0.025, 0.2)
            * size[0]
            * np.array([(1, 1, 1, 1), (0, 0, 0, 1), (1, 0, 1, 0)][random.integers(3)])
        )
        left, top, right, bottom = widths.astype(int).tolist()
        result = ImageOps.expand(image, (left, top, right, bottom), ("white", "black", fill)[random.integers(3)])
        if bottom > 12 and random.integers(2):
            font = copies.any_font(bottom / 2, random)
            ImageDraw.Draw(result).text((result.width / 2, result.height - bottom / 2), "A day out", "grey", font, "mm")
        return result, _box(image.size, -left, -top, image.width + right, image.height + bottom)
    kept = np.rint(size * (1 - 0.02 * 25 ** random.random(2) if how == "cropped" else 1)).astype(int)
    left, top = random.integers(0, size - kept + 1).tolist()
    box = left, top, left + int(kept[0]), top + int(kept[1])
    return image.crop(box), _box(image.size, *box)


def _pair(first: ComparedImage, second: ComparedImage, truth: np.ndarray, random: Random) -> Pair | None:
    """From a guess that is a little off, as one from keypoints is."""
    return Pair.of(first, second, truth + np.vstack([random.normal(0, 0.002, (2, 3)), np.zeros(3)]))


def _tiny(image: Image.Image, side: int, random: Random) -> Image.Image:
    return image.resize((side, side), Image.Resampling(random.choice([1, 3])))


def _as_a_copy(pair: Pair, found: Differences) -> Iterator[Example]:
    yield *pair.view(), False
    if not pair.tiny:
        yield "unrelated", pair.view()[1], False
        yield *pair.exposure(found), False


def copy_examples(random: Random) -> Iterator[Example]:
    original, image = _original(random)
    how = random.choice(["whole", "whole", "whole", "cropped", "cropped", "turned", "framed", "offset"])
    changed, back = reframed(image, "cropped" if how == "offset" else how, random)
    if how == "offset":
        image, to_image = reframed(image, "cropped", random)
        original, back = saved(image, _quality(random)), inverse(to_image) @ back
    edits = random.choice(
        ["resized", "recompressed", "recoloured", "softened", "enlarged", "", "", ""], 2, replace=False
    )
    for edit in filter(None, edits[: 1 + (random.random() < 0.2)]):
        changed = copies.EDITS[edit](changed, random)
    if tiny := how in ("whole", "cropped") and random.random() < 0.35:
        side, quality = int(random.choice([32, 32, 48, 64, 96])), _quality(random, 85) if random.random() < 0.3 else 99
        original, copy = (saved(_tiny(each, side, random), quality) for each in (image, changed))
    else:
        copy = saved(changed, _like(original, random))
    if not (pair := _pair(copy, original, back, random)) or pair.plain:
        return
    found = pair.differences()
    yield from _as_a_copy(pair, found)
    yield "differs somewhere", found.quantities, False
    for shot, transform, added in (
        (copy, back, how != "cropped" and how != "offset"),
        (original, inverse(back), False),
    ):
        if not tiny and how != "whole" and (surround := surround_of(grey_of(shot.pixels), transform)):
            yield "a border", surround.quantities, added


def _both_ways(question: str, quantities: dict[str, float], answer: bool) -> Iterator[Example]:
    yield question, quantities, answer
    yield question, {name: -value for name, value in quantities.items()}, not answer


def history_examples(random: Random) -> Iterator[Example]:
    original, image = _original(random)
    larger = random.random() < 0.5
    changed = (copies.enlarged if larger else copies.resized)(image, random)
    copy = saved(changed, _quality(random))
    coarse, fine = (original, copy) if larger else (copy, original)
    if detail := detail_of(coarse.pixels, fine.pixels, np.eye(3)):
        yield "more detail", detail, not larger
    changed, back = image, np.eye(3)
    if random.random() < 0.5:
        changed, back = ImageOps.mirror(image), _box(image.size, image.width, 0, 0, image.height)
    if edit := random.choice(["", "recoloured", "recoloured", "recompressed"]):
        changed = copies.EDITS[edit](changed, random)
    if descent := descent_of(original, saved(changed, _quality(random)), back, edit == "recoloured"):
        yield from _both_ways("the source" + " of a recolouring" * (edit == "recoloured"), descent, True)


def view_examples(random: Random) -> Iterator[Example]:
    *frames, transform = lookalikes.second_view(picture(random), shake := 0.004 * 30 ** random.random(), random)
    quality = _quality(random, 75)
    if random.random() < 0.4:  # the lens has zoomed, or the second frame was cropped
        frames[1], to_frame = reframed(frames[1], "cropped", random)
        transform = inverse(to_frame) @ transform
    if random.random() < 0.4:
        side, quality = int(random.choice([32, 32, 48, 64, 96])), _quality(random, 85) if random.random() < 0.3 else 99
        frames = [_tiny(frame, side, random) for frame in frames]
    if (pair := _pair(saved(frames[0], quality), saved(frames[1], quality), transform, random)) and not pair.plain:
        yield *pair.view(), True
        if shake > 0.04 and not pair.tiny:
            yield "unrelated", pair.view()[1], True
        elif shake < 0.015 and not pair.tiny and (found := pair.differences()).peak > 8:
            yield "a subject", next(changed_regions(found)).quantities, True  # what has moved against the rest


def unrelated_examples(random: Random) -> Iterator[Example]:
    """They have a like skyline, as those do that a sketch proposes."""
    width, pictures = int(random.choice([32, 64, 128, 192, 256])), []
    size, dimming, skyline = (width, width * 3 // 4), random.uniform(0.05, 1), random.normal(0.5, 0.1, (1, 5))
    for _ in range(2):
        own = cv2.resize(skyline, (20, 1)) + random.normal(0, 0.015, 20)
        below = (np.arange(size[1])[:, None] - cv2.resize(own, (width, 1)) * size[1]).clip(0, 1)
        ground = picture(random, width).resize(size).point(lambda level: level * dimming)
        pictures.append(Image.composite(ground, _sky(size, random), Image.fromarray((below * 255).astype(np.uint8))))
    first, second = pictures
    if random.random() < 0.7:  # or they share a caption, a frame or black corners
        edit, seed = copies.EDITS[random.choice(["watermarked", "framed", "rotated"])], int(random.integers(2**31))
        dimmed = (
            picture(random, 256).resize((256, 192)).point(lambda level: 80 + level * dimming / 2) for _ in range(2)
        )
        first, second = (edit(each, np.random.default_rng(seed)) for each in dimmed)
    if (pair := _pair(saved(first, 90), saved(second, 90), np.eye(3), random)) and not pair.plain:
        yield "another view, tiny" if pair.tiny else "unrelated", pair.view()[1], True


def exposure_examples(random: Random) -> Iterator[Example]:
    image, quality = _original(random)[1] if random.integers(2) else picture(random), _quality(random, 80)
    first, second = lookalikes.tripod(image, image, random)
    if random.random() < 0.4:  # a copy that was saved like its original
        original = saved(first if random.integers(2) else image, min(quality, 95))
        copy = copies.EDITS[random.choice(["recompressed", "recoloured"])](Image.fromarray(original.pixels), random)
        if (pair := _pair(original, saved(copy, min(quality, 95)), np.eye(3), random)) and not pair.plain:
            yield *pair.exposure(pair.differences()), False
    other_quality = quality if random.random() < 0.7 else _quality(random, 80)
    if (pair := _pair(saved(first, quality), saved(second, other_quality), np.eye(3), random)) and not pair.plain:
        yield *pair.exposure(pair.differences()), True


def blank_examples(random: Random) -> Iterator[Example]:
    if (kind := random.integers(3)) < 2:
        photo = picture(random, 256)
        two = (photo, picture(random, 256)) if kind else lookalikes.second_view(photo, 0.05, random)[:2]
        first, second = lookalikes.dark(*two, random)
    else:
        first = _sky((256, 192), random)
        second = Image.blend(first, _sky(first.size, random), random.uniform(0.1, 0.5))
    if random.random() < 0.3:
        first, second = _tiny(first, 48, random), _tiny(second, 48, random)
    original = saved(first, _quality(random, 80))
    changed = Image.fromarray(original.pixels)
    for shot, other in (
        (saved(second, _quality(random, 80)), True),
        (saved(copies.resized(changed, random) if random.integers(2) else changed, _quality(random)), False),
    ):
        if (pair := Pair.of(original, shot, np.eye(3))) and pair.plain:
            yield "another blank", pair.blankness(), other


def _painted_over(image: Image.Image, random: Random) -> Image.Image:
    """With a frame, or round corners, inside the picture."""
    mask, inset = Image.new("L", image.size, 255), image.width * random.uniform(0.02, 0.07)
    ImageDraw.Draw(mask).rounded_rectangle(
        (inset, inset, image.width - inset, image.height - inset), random.uniform(0, 5) * inset, 0
    )
    return Image.composite(Image.new("RGB", image.size, ("white", "black")[random.integers(2)]), image, mask)


def place_examples(random: Random) -> Iterator[Example]:
    kind = random.choice(
        ["watermarked"] * 6
        + ["painted", "passer-by", "passer-by", "passer-by", "passer-by", "card", "card", "card", "invoice"]
    )
    if kind in lookalikes.LOOKALIKES:
        first, second = lookalikes.LOOKALIKES[kind](picture(random), picture(random, 192), random)
        original = saved(first, _quality(random))
    else:
        original, first = _original(random)
        second = (_painted_over if kind == "painted" else copies.watermarked)(first, random)
        second = copies.recoloured(second, random) if random.random() < 0.1 else second
    if random.random() < 0.25:
        second = ImageOps.scale(second, random.uniform(0.5, 0.9))
    if not (pair := _pair(original, saved(second, _like(original, random)), np.eye(3), random)) or pair.plain:
        return
    found = pair.differences()
    yield "differs somewhere", found.quantities, True
    if kind not in lookalikes.LOOKALIKES:
        yield from _as_a_copy(pair, found)
    for place in list(changed_regions(found))[: 1 if kind in lookalikes.LOOKALIKES else None] if found.peak > 4 else ():
        if kind not in lookalikes.LOOKALIKES:
            yield from _both_ways("the marked one", place.bearer, pair.swapped)
        if kind not in ("card", "invoice"):
            yield "a subject", place.quantities, kind == "passer-by"
        if kind != "passer-by":
            yield "other print", place.quantities, kind in ("card", "invoice")


def _with_sticker(image: Image.Image, random: Random) -> Image.Image:
    """Return the picture with a small drawing on it: a few shapes in flat colours, within a larger one."""
    draw, colours = ImageDraw.Draw(drawing := Image.new("RGBA", (200, 200))), []
    for _ in range(random.integers(2, 5)):
        hue, saturation, value = random.uniform((0, 10, 25), (360, 130, 150)).clip(max=(360, 85, 100)).astype(int)
        colours.append(f"hsv({hue},{saturation}%,{value}%)")
    draw.rounded_rectangle((0, top := random.uniform(0, 40), 199, 199 - top), random.uniform(20, 100), colours[0])
    for _ in range(random.integers(2, 7)):
        middle, reach = random.uniform(45, 155, 2), random.uniform(8, 45, 2)
        draw.ellipse((*(middle - reach), *(middle + reach)), colours[random.integers(1, len(colours))])
    side, result = round(image.height * random.uniform(0.12, 0.4)), image.copy()
    drawing = drawing.resize((side, side), Image.Resampling.LANCZOS)
    result.paste(drawing, tuple(random.integers(0, np.array(image.size) - side).tolist()), drawing)
    return result


def sticker_examples(random: Random) -> Iterator[Example]:
    if (
        kind := random.choice(["sticker", "sticker", "sticker", "passer-by", "passer-by", "card", "focus"])
    ) == "sticker":
        original, first = _original(random)
        second = _with_sticker(first, random)
    elif kind == "focus":  # on a vivid thing that is there in both
        original = saved(first := _with_sticker(picture(random), random), _quality(random))
        second, middle = first.copy(), random.uniform(0.3, 0.7, 2) * first.size
        box = tuple(np.r_[middle - first.height / 3, middle + first.height / 3].astype(int).tolist())
        second.paste(first.filter(ImageFilter.GaussianBlur(random.uniform(2, 6))).crop(box), box)
    else:
        first, second = lookalikes.LOOKALIKES[kind](picture(random), picture(random, 192), random)
        original = saved(first, _quality(random))
    if (pair := _pair(original, saved(second, _like(original, random)), np.eye(3), random)) and not pair.plain:
        found = pair.differences()
        for place in list(changed_regions(found))[:1] if found.peak > 4 else ():
            for in_own, quantities in zip((True, False), artwork_of(pair.aligned, found, place), strict=True):
                yield "a sticker", quantities, kind == "sticker" and in_own == pair.swapped


MAKERS = {
    copy_examples: 3,
    place_examples: 2,
    view_examples: 2,
    exposure_examples: 1,
    history_examples: 0.8,
    blank_examples: 0.6,
    unrelated_examples: 1,
    sticker_examples: 3,
}
Examples = dict[str, tuple[np.ndarray, np.ndarray]]


def quantities_of(question: str) -> list[str]:
    """Each with its sign in front."""
    return re.split(" (?=[-+±])", QUESTIONS[question][0])


def tables_of(examples: Iterable[Example]) -> Examples:
    rows = defaultdict(list)
    for question, quantities, answer in examples:
        rows[question].append([1, *(quantities[name[1:]] for name in quantities_of(question)), answer])
    tables = {question: np.reshape(rows[question], (-1, len(quantities_of(question)) + 2)) for question in QUESTIONS}
    return {question: (table[:, :-1], table[:, -1] > 0) for question, table in tables.items()}


def generated(count: int, seed: int) -> Iterator[Example]:
    for kind, (make, share) in enumerate(MAKERS.items()):
        for number in range(round(count * share)):
            yield from make(np.random.default_rng([seed, kind, number]))


def fitted(question: str, table: np.ndarray, answers: np.ndarray) -> np.ndarray:
    signs, costs = 2 * answers - 1, np.where(answers, QUESTIONS[question][1], 1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins, shrunk = signs * (table @ weights), _RIDGE * np.r_[0, weights[1:]]
        return costs @ np.logaddexp(0, -margins) + shrunk @ weights / 2, shrunk - (
            costs * signs * expit(-margins)
        ) @ table

    bounds = [_SIGNS[name[0]] for name in ("±bias", *quantities_of(question))]
    return minimize(loss, np.zeros(table.shape[1]), jac=True, bounds=bounds).x.round(2) + 0


def model_of(training: Examples, testing: Examples) -> dict[str, dict[str, float]]:
    found = {}
    for question in QUESTIONS:
        weights, (table, answers) = fitted(question, *training[question]), testing[question]
        found[question] = dict(
            zip(["bias", *(name[1:] for name in quantities_of(question))], weights.tolist(), strict=True)
        )
        wrong = (table @ weights > 0) != answers
        print(f"{question}: wrong on {wrong[answers].sum()} of {answers.sum()} yes,", end=" ")
        print(f"and {wrong[~answers].sum()} of {(~answers).sum()} no")
    return found


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--count", type=int, default=500, help="of each kind of pair, roughly")
    options.add_argument("--output", type=Path, default=MODEL_FILE)
    arguments = options.parse_args()
    found = model_of(tables_of(generated(arguments.count, 0)), tables_of(generated(arguments.count // 4, 1)))
    arguments.output.write_text(json.dumps(found, indent=2) + "\n")
