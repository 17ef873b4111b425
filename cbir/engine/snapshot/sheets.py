from cbir.store.jpegs import PREVIEWS, THUMBNAILS

__all__ = ["PREVIEWS", "THUMBNAILS"]
