"""Multi-fidelity ranking and navigation of crystal structure prediction landscapes.

The public names are listed in `__init__.pyi`. Each loads on first use, so that `import mfnb` is instant.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
