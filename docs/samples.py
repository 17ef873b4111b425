"""Write the folder `samples`, which the tutorial and the guides use.

Its pictures are drawn here, or made from the public-domain and CC0 photos that come with scikit-image.
"""

import io
import json
import random
import shutil
import string
import tarfile
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont, ImageOps
from skimage import data

NAMES = ("astronaut", "camera", "chelsea", "coffee", "coins", "rocket")
PHOTOS = {name: Image.fromarray(getattr(data, name)()).convert("RGB") for name in (*NAMES, "brick", "gravel")}
# For each product: its title, the photo on its box, and the colour of its label.
PRODUCTS = {
    "mild": ("Mild Roast", "coffee", "#2e8b57"),
    "dark": ("Dark Roast", "coffee", "#b22222"),
    "cat": ("Cat Biscuits", "chelsea", "#1e5aa8"),
    "kit": ("Rocket Kit", "rocket", "#c77700"),
}


def save(image: Image.Image, name: str, **options: object) -> Path:
    (path := Path("samples", name)).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **{"quality": 92, **options})
    return path


def pasted(picture: Image.Image, ground: Image.Image, corners: list[tuple[int, int]]) -> Image.Image:
    """Return `ground` with the picture's corners, clockwise from the top left, at these points."""
    own = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)]) * np.float32(picture.size)
    transform, pixels = cv2.getPerspectiveTransform(own, np.float32(corners)), np.array(ground)
    cv2.warpPerspective(np.array(picture), transform, ground.size, pixels, borderMode=cv2.BORDER_TRANSPARENT)
    return Image.fromarray(pixels)


def write_photos() -> None:
    for name in NAMES:
        save(PHOTOS[name], f"photos/{name}.jpg")
    poster = PHOTOS["astronaut"].resize((320, 320))
    wall = pasted(ImageOps.mirror(poster), PHOTOS["brick"], [(250, 120), (410, 100), (425, 275), (255, 270)])
    save(wall, "photos/wall.jpg")
    save(pasted(poster, PHOTOS["gravel"], [(70, 60), (440, 100), (420, 450), (50, 430)]), "query.jpg")


def write_letters() -> None:
    """Write six letters of random words, under two letterheads."""
    choices, font = random.Random(0), ImageFont.load_default(13)
    for number in range(6):
        page = Image.new("L", (500, 640), "white")
        mark = ImageOps.fit(PHOTOS["camera" if number % 2 else "astronaut"], (130, 130)).convert("L")
        mark = mark.point(lambda level: 255 * (level > 110))
        page.paste(mark.resize((130 - 8 * number,) * 2, Image.Resampling.LANCZOS), (40 + 60 * number, 30))
        for top in range(210, 400 + 30 * number, 24):
            words = ("".join(choices.choices(string.ascii_lowercase, k=choices.randint(2, 8))) for _ in range(10))
            ImageDraw.Draw(page).text((40, top), " ".join(words), font=font)
        save(page, f"letters/{number + 1}.png")


def write_library() -> None:
    """Write two photos, each with some copies."""
    camera = Image.Exif()
    camera[ExifTags.Base.Make], camera[ExifTags.Base.Model] = "Sample", "One"
    coffee, cat = PHOTOS["coffee"], PHOTOS["chelsea"]
    save(coffee, "library/album/coffee.jpg", exif=camera)
    save(coffee.resize((300, 200)), "library/mail/coffee-small.jpg", quality=75)
    save(coffee.resize((450, 300)), "library/mail/coffee-tagged.jpg", comment="The first cup in the new house")
    shutil.copy(save(cat, "library/album/cat.jpg"), "samples/library/mail/cat-again.jpg")


def box(title: str, photo: str, colour: str) -> Image.Image:
    front = Image.new("RGB", (270, 360), colour)
    front.paste(ImageOps.fit(PHOTOS[photo], (250, 250)), (10, 10))
    ImageDraw.Draw(front).text((135, 310), title, "white", ImageFont.load_default(40), "mm")
    return front


def write_products() -> None:
    """Write a catalogue, a slanted photo of each product with its ground truth, and a shelf."""
    boxes, truth = {name: box(*product) for name, product in PRODUCTS.items()}, ["image,label,split"]
    for name, front in boxes.items():
        save(ImageOps.expand(front, 20, "white"), f"products/{name}.jpg")
        save(pasted(front, PHOTOS["gravel"], [(130, 70), (370, 110), (350, 420), (110, 440)]), f"phone/{name}.jpg")
        truth += [f"products/{name}.jpg,{name},gallery", f"phone/{name}.jpg,{name},query"]
    Path("samples/truth.csv").write_text("\n".join(truth) + "\n")
    Path("samples/stock.csv").write_text("file,title\n" + "".join(f"{n}.jpg,{p[0]}\n" for n, p in PRODUCTS.items()))
    shelf = Image.new("RGB", (800, 380), "#d8cdbb")
    for left, scale, name in ((30, 0.9, "dark"), (320, 0.78, "cat"), (580, 0.66, "mild")):
        corners = np.array([(0, -360), (265, -345), (270, -10), (5, 0)]) * scale + (left, 355)
        shelf = pasted(boxes[name], shelf, corners.tolist())
    save(shelf, "shelf.jpg")


def write_shard(split: str, pictures: dict[str, Image.Image]) -> None:
    """Write labelled pictures as a WebDataset shard."""
    (folder := Path("samples/shards", split)).mkdir(parents=True, exist_ok=True)
    with tarfile.open(folder / "000.tar", "w") as shard:
        for number, (label, picture) in enumerate(pictures.items()):
            picture.save(jpeg := io.BytesIO(), "JPEG", quality=92)
            for suffix, content in (("jpg", jpeg.getvalue()), ("json", json.dumps({"label": label}).encode())):
                member = tarfile.TarInfo(f"{number:04}.{suffix}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    write_photos()
    write_letters()
    write_library()
    write_products()
    write_shard("train", {"cat": PHOTOS["chelsea"], "cup": PHOTOS["coffee"], "rocket": PHOTOS["rocket"]})
    write_shard("test", {"cat": ImageOps.mirror(PHOTOS["chelsea"].crop((60, 20, 400, 280))), "coins": PHOTOS["coins"]})
