"""spantrial: did that prompt or model change help, or is it noise?

The public names are listed in `__init__.pyi`. Each loads on first use, so a process that only traces never
imports the store or the statistics.

PYTEST_DONT_REWRITE, or pytest warns where this package, which holds a plugin, was imported before it.
"""

import lazy_loader

from spantrial import install

install.guard_light_install()
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __dir__() -> list[str]:
    return install.available(__all__, __getattr__)
