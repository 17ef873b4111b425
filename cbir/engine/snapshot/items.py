from cbir.engine.snapshot.entries import item_of

__all__ = ["item_of"]
