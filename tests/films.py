"""Generated videos and PDFs for the tests."""

from fractions import Fraction

from PIL import Image

_TICK = Fraction(1, 1000)


def held(pictures, seconds=2, rate=10):
    """(time, picture) for a still shot of each."""
    each = round(seconds * rate)
    return [((shot * each + at) / rate, picture) for shot, picture in enumerate(pictures) for at in range(each)]


def film(path, frames, codec="libx264", rate=None, start=0, options=None, container_options=None, prepare=None):
    """From (time, picture). Without a `rate`, the times may be anything."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=container_options) as container:
        quick = {"preset": "superfast"} if codec == "libx264" else {}
        stream = container.add_stream(codec, rate, quick | (options or {}))
        stream.codec_context.height, stream.codec_context.width = frames[0][1].shape[:2]
        stream.codec_context.time_base = tick = Fraction(1, rate) if rate else _TICK
        stream.codec_context.thread_count = 1
        if prepare:
            prepare(stream)
        for seconds, picture in frames:
            frame = av.VideoFrame.from_ndarray(picture.copy(), "rgb24" if picture.shape[2] == 3 else "rgba")
            frame.pts, frame.time_base = round((start + seconds) / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def scans(path, pictures, dpi=300):
    path.parent.mkdir(parents=True, exist_ok=True)
    first, *others = map(Image.fromarray, pictures)
    first.save(path, save_all=True, append_images=others, resolution=dpi, quality=95)
    return path


def drawn(pages, trailer="", more=(), catalogue=""):
    """A PDF's bytes, from each page's (entries, content). `more` objects are numbered from 3."""
    first = 3 + len(more)
    kids = " ".join(f"{first + 2 * at} 0 R" for at in range(len(pages)))
    objects = [f"<</Type/Catalog/Pages 2 0 R{catalogue}>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>", *more]
    for entries, content in pages:
        page = f"<</Type/Page/Parent 2 0 R/Contents {len(objects) + 2} 0 R{entries}>>" if entries else "null"
        objects += [page, f"<</Length {len(content)}>>\nstream\n{content}\nendstream"]
    text, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    count = len(objects) + 1
    end = f"trailer\n<</Size {count}/Root 1 0 R{trailer}>>\nstartxref\n{len(text)}\n%%EOF\n"
    return f"{text}xref\n0 {count}\n{table}{end}".encode("latin-1")
