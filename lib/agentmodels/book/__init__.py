"""Running, recording and rendering the chapters. A notebook needs only `start_chapter`."""

import lazy_loader as _lazy

from agentmodels.book._chapter.by_hand import prepare as _prepare_kernel

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
_prepare_kernel()
