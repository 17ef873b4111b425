"""`cbir demo`, on the photos that come with scikit-image."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer
from PIL import Image, ImageOps

import cbir
from cbir.cli.common import notify
from cbir.cli.searching import print_hits

_SAMPLES = ("astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "hubble_deep_field", "rocket")
_ENGINE = (270, 150, 270, 230)  # in the query


def demo(
    plot: Annotated[Path, typer.Option(metavar="FILE", help="Where to draw the result.")] = Path("cbir-demo.png"),
) -> None:
    """Index sample photos, search them for a box in another photo, and draw the result."""
    from cbir import plots

    plots.check_target(plot)
    notify("Indexing sample photos. The first run also compiles the search kernels, which takes some seconds.")
    with tempfile.TemporaryDirectory(prefix="cbir-demo-") as scratch:
        photos, query = Path(scratch, "photos"), Path(scratch, "query.jpg")
        _write_samples(photos, query)
        with cbir.Index.build(Path(scratch, "index"), [photos], progress=True) as index:
            hits = index.search(query, k=3, region=_ENGINE)
        print_hits(f"{query.name} --region {','.join(map(str, _ENGINE))}", hits)
        plots.plot_search([(query, hits)], plot, _ENGINE)
    notify(f"Wrote {plot}. Try your own: cbir index ~/Pictures, then cbir search photo.jpg")


def sample_photos() -> dict[str, Image.Image]:
    from skimage import data

    return {name: Image.fromarray(getattr(data, name)()) for name in _SAMPLES}


def _write_samples(photos: Path, query: Path) -> None:
    from skimage import data

    images = sample_photos()
    images["motorcycle"], other_view = map(Image.fromarray, data.stereo_motorcycle()[:2])
    postcard = ImageOps.mirror(images["motorcycle"]).resize((370, 250)).convert("RGBA")
    postcard = ImageOps.expand(postcard, 8, "white").rotate(14, Image.Resampling.BICUBIC, expand=True)
    images["postcard"] = images["coffee"].copy()
    images["postcard"].paste(postcard, (160, 30), postcard)
    photos.mkdir()
    for name, image in images.items():
        image.save(photos / f"{name}.jpg", quality=90)
    other_view.save(query, quality=90)
