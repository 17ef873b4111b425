"""Make single edits of real photos with AugLy (Papakipos and Bitton 2022), for `python -m benchmarks duplicates`.

AugLy needs older libraries than cbir does, so run this file in an environment of its own:
`pip install augly "pillow<10" "numpy<1.24"`, then `python scripts/augly_edits.py DATA FOLDER`.
Edits that put the picture into a screenshot or onto another photo are left out, as a collage is not a copy.
"""

import argparse
import random
from pathlib import Path
from typing import Any

from augly import image as edits  # type: ignore[import-not-found]
from augly.utils import EMOJI_DIR  # type: ignore[import-not-found]
from PIL import Image

EMOJIS = sorted(map(str, Path(EMOJI_DIR).glob("*/*.png")))
_FOLDS = 4  # each seed below this has photos of its own


def settings(draw: random.Random) -> dict[str, dict[str, Any]]:
    """Return random arguments for each edit, around AugLy's defaults where those change anything."""
    between, sign = draw.uniform, draw.choice([-1, 1])
    return {
        "apply_pil_filter": {},
        "blur": {"radius": between(1, 3)},
        "brightness": {"factor": between(1.2, 1.6) ** sign},
        "change_aspect_ratio": {"ratio": between(0.7, 2)},
        "color_jitter": {f"{name}_factor": between(0.7, 1.4) for name in ("brightness", "contrast", "saturation")},
        "contrast": {"factor": between(1.2, 1.8) ** sign},
        "crop": {
            "x1": between(0.1, 0.25),
            "y1": between(0.1, 0.25),
            "x2": between(0.75, 0.9),
            "y2": between(0.75, 0.9),
        },
        "encoding_quality": {"quality": draw.randint(10, 50)},
        "grayscale": {},
        "hflip": {},
        "meme_format": {"caption_height": draw.randint(75, 250)},
        "overlay_emoji": {
            "emoji_path": draw.choice(EMOJIS if sign > 0 else [path for path in EMOJIS if "smileys" in path]),
            "emoji_size": between(0.15, 0.35),
            "x_pos": between(0.1, 0.7),
            "y_pos": between(0.1, 0.8),
        },
        "overlay_stripes": {
            "line_width": between(0.1, 0.5),
            "line_angle": between(-90, 90),
            "line_opacity": between(0.3, 1),
        },
        "overlay_text": {"text": draw.sample(range(1000), 5), "x_pos": between(0, 0.4), "y_pos": between(0.1, 0.7)},
        "pad": {"w_factor": between(0.05, 0.25), "h_factor": between(0.05, 0.25)},
        "perspective_transform": {"sigma": between(20, 50), "seed": draw.randrange(1000)},
        "pixelization": {"ratio": between(0.2, 0.6)},
        "random_noise": {"var": between(0.003, 0.02), "seed": draw.randrange(1000)},
        "rotate": {"degrees": sign * between(5, 30)},
        "saturation": {"factor": between(1.5, 3) ** sign},
        "scale": {"factor": between(0.3, 0.7)},
        "sharpen": {"factor": between(2, 6)},
        "shuffle_pixels": {"factor": between(0.05, 0.2), "seed": draw.randrange(1000)},
        "skew": {"skew_factor": sign * between(0.2, 0.6), "axis": draw.randrange(2)},
        "vflip": {},
    }


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="the folder that holds ukbench/ and holidays/")
    options.add_argument("folder", type=Path, help="for the edits, each named PHOTO-EDIT.jpg")
    options.add_argument("--seed", type=int, default=1, help="the rules were designed with seed 0")
    options.add_argument("--photos", type=int, default=16, help="from each of the two sets")
    arguments = options.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    draw = random.Random(arguments.seed)
    for name, pattern, step in (("ukbench", "*.jpg", 4), ("holidays", "*00.jpg", 1)):  # one photo of each scene
        photos = sorted((arguments.data / name).rglob(pattern))[::step][arguments.seed % _FOLDS :: _FOLDS]
        for photo in draw.sample(photos, arguments.photos):
            for edit, given in settings(draw).items():
                edited = getattr(edits, edit)(Image.open(photo).convert("RGB"), **given)
                edited.convert("RGB").save(arguments.folder / f"{photo.stem}-{edit}.jpg", quality=draw.randint(75, 95))
