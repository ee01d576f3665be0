"""The versions that a result records."""

import platform
from importlib import metadata

_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn")  # those that affect metric values


def get_library_versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"python": platform.python_version(), **libraries}
