"""One-file plugins, loaded under the same module name in every process."""

import hashlib
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType

from matchmark._util.files import cache_folder, write_atomically
from matchmark.errors import InputError

_FILE_ATTRIBUTE = "__matchmark_file__"


@dataclass(frozen=True)
class PluginFile:
    """A snapshot of a `--plugin` file's source, so that every worker runs the same code."""

    module_name: str
    path: Path
    source: bytes

    @classmethod
    def read(cls, path: Path) -> PluginFile:
        try:
            source = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path}: cannot read this plugin: {error.strerror}") from None
        path = path.resolve()
        return cls(f"matchmark_file_{hashlib.sha256(bytes(path)).hexdigest()[:12]}", path, source)

    @classmethod
    def from_module(cls, module_name: str) -> PluginFile | None:
        """Return the file that `module_name` was loaded from, if it is a one-file plugin."""
        return getattr(sys.modules.get(module_name), "__dict__", {}).get(_FILE_ATTRIBUTE)

    def load(self) -> ModuleType:
        """Execute the source, unless this process already has."""
        if PluginFile.from_module(self.module_name) == self:
            return sys.modules[self.module_name]
        if str(self.path.parent) not in sys.path:
            sys.path.append(str(self.path.parent))  # for sibling modules
        module = ModuleType(self.module_name)
        module.__file__ = str(self.path)
        loader = SourceFileLoader(self.module_name, str(self.path))
        module.__spec__ = ModuleSpec(self.module_name, loader)
        sys.modules[self.module_name] = module
        exec(compile(self.source, self.path, "exec"), vars(module))
        setattr(module, _FILE_ATTRIBUTE, self)
        return module

    def make_importable(self) -> None:
        """Put a stub on `sys.path`, through which multiprocessing's children import the plugin."""
        directory = cache_folder().absolute() / "plugins" / "modules"
        stub_path = directory / f"{self.module_name}.py"
        stub = (
            f"from {__name__} import Path, PluginFile\n"
            f"PluginFile(__name__, path := Path({str(self.path)!r}), path.read_bytes()).load()\n"
        ).encode()
        with suppress(OSError):
            if not stub_path.exists() or stub_path.read_bytes() != stub:
                directory.mkdir(parents=True, exist_ok=True)
                write_atomically(stub_path, stub, private=True)
            if str(directory) not in sys.path:
                sys.path.append(str(directory))
