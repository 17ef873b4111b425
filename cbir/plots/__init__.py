"""Pictures of results. They are imported on first use, as the HTML reports beside them need no matplotlib."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
