"""A benchmarking harness for recommenders and online ad allocation.

The public names are listed in `__init__.pyi`. Each loads on first use, so that
`matchmark --help` imports no numeric library and a worker imports only what its task needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
