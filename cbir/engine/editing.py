from cbir.engine.index import Index as Editing

__all__ = ["Editing"]
