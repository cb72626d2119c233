"""Imports plug-ins that the user names, hashes their code for cache keys, and sends them to worker processes."""

import copyreg
import hashlib
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any
lazy from importlib.metadata import entry_points

from msgspec import Meta
lazy import cloudpickle

from wearer_models.core.errors import WearerError
from wearer_models.core.plugin_errors import wrap_plugin_errors

_EXCLUDED_PACKAGES = frozenset({"wearer", "wearer_models", "cloudpickle", "__main__", *sys.stdlib_module_names})
"""Packages whose source is neither hashed nor sent. cloudpickle serializes the objects of `__main__` by value."""


def _reduce_meta(meta: Meta) -> tuple[Any, ...]:
    return partial(Meta, **dict(meta.__rich_repr__())), ()


# A recipe class that is pickled by value includes the `Meta` limits of its fields, which msgspec cannot pickle.
copyreg.pickle(Meta, _reduce_meta)


def load_plugin(
    kind: str, group: str, reference: str, builtin_names: Iterable[str], *, installed_only: bool = False
) -> Any:
    """Return the object that `reference` names: "module:attribute", or an entry point of `group`.

    The working directory is searched last for a module. If `reference` comes from a data file, pass `installed_only`:
    then it must be the name or the target of an entry point. `kind` and `builtin_names` appear in error messages.
    """
    installed = entry_points(group=group)
    entry_point = next((entry for entry in installed if reference in (entry.name, entry.value)), None)
    if entry_point is None:
        if installed_only:
            raise WearerError(f"the {kind} {reference!r} is not installed in the entry point group {group}")
        if ":" not in reference:
            choices = ", ".join(dict.fromkeys([*builtin_names, *sorted(installed.names)]))
            raise WearerError(f"there is no {kind} {reference!r}; choose from {choices}, or give module:attribute")
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
    try:
        return entry_point.load() if entry_point else resolve_name(reference)
    except Exception as error:
        origin = f" from {entry_point.value}" if entry_point else ""
        raise WearerError(f"the {kind} {reference} failed to load{origin}: {error!r}") from error


@dataclass(frozen=True, repr=False, eq=False)
class Plugin:
    """A user's object as part of a recipe. Its `repr`, and so every cache key that contains it, depends on its code.

    Its pickle contains the code of local modules, so a worker needs only the installed packages that it uses.
    """

    reference: str | None
    """The name under which `load_plugin` found `value`, or None for an object that was passed to the API."""
    value: Any

    @cached_property
    def digest(self) -> str:
        with wrap_plugin_errors(f"pickling {self}"):
            return compute_code_digest(self.value)

    def __str__(self) -> str:
        return self.reference or getattr(self.value, "__name__", type(self.value).__name__)

    def __repr__(self) -> str:
        return f"Plugin({self.digest})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plugin) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __reduce__(self) -> tuple[Any, ...]:
        return _deserialize_plugin, (self.reference, self.digest, self._payload)

    @cached_property
    def _payload(self) -> bytes:
        registered_names = cloudpickle.list_registry_pickle_by_value()
        modules = [m for m in _find_modules(self.value) if _is_local(m) and m.__name__ not in registered_names]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            # An exception inside joblib's Dask backend would block the study, so the fallback is by reference.
            with suppress(Exception):
                return bytes(cloudpickle.dumps(self.value))
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
        return bytes(cloudpickle.dumps(self.value))


def _deserialize_plugin(reference: str | None, digest: str, payload: bytes) -> Plugin:
    plugin = Plugin(reference, cloudpickle.loads(payload))
    vars(plugin).update(digest=digest, _payload=payload)  # The source files are not available to a remote worker.
    return plugin


def compute_code_digest(plugin: object) -> str:
    """Return a hash of the pickled `plugin`, of the source of its packages, and of the local modules that it uses."""
    digest, modules = hashlib.sha256(cloudpickle.dumps(plugin)), _find_modules(plugin)
    roots = set(map(_get_top_level_path, modules))
    for path in sorted({path for root in roots for path in (root.rglob("*.py") if root.is_dir() else [root])}):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    # In a notebook, a file may have been edited since its import, so the loaded code is hashed as well.
    for module in filter(_is_local, modules):
        digest.update(repr(list(_describe_members(module, module.__name__))).encode())
    return digest.hexdigest()


def _find_modules(plugin: object) -> list[ModuleType]:
    """Return the modules that the pickle of `plugin` refers to, and the local modules that their globals refer to."""
    pending: list[object] = []
    pickler = cloudpickle.Pickler(io.BytesIO())
    pickler.persistent_id = pending.append  # It is called with every object, and None selects normal pickling.
    pickler.dump(plugin)
    direct_names, modules = set(map(_get_module_name, pending)), dict[str, ModuleType]()
    while pending:
        name = _get_module_name(pending.pop())
        module = sys.modules.get(name)
        if module is None or name in modules or name.partition(".")[0] in _EXCLUDED_PACKAGES:
            continue
        if Path(getattr(module, "__file__", None) or "").is_file() and (_is_local(module) or name in direct_names):
            modules[name] = module
            pending += vars(module).values() if _is_local(module) else ()
    return [modules[name] for name in sorted(modules)]


def _get_module_name(value: object) -> str:
    return str(value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", ""))


def _is_local(module: ModuleType) -> bool:
    """Return whether `module` is Python source outside site-packages, as in an editable installation."""
    path = Path(str(module.__file__))
    return path.suffix == ".py" and not {"site-packages", "dist-packages"} & set(path.parts)


def _get_top_level_path(module: ModuleType) -> Path:
    """Return the directory of the top-level package of `module`, or its file if it is in no package."""
    path = Path(str(module.__file__))
    return [path, *path.parents][module.__name__.count(".") + (path.stem == "__init__")]


def _describe_members(namespace: ModuleType | type, module_name: str) -> Iterator[object]:
    """Yield the constants of `namespace`, and the bytecode of the functions and methods that it defines."""
    for name, value in vars(namespace).items():
        if isinstance(value, FunctionType) and value.__module__ == module_name:
            yield from _describe_code(value.__code__)
        elif isinstance(value, type) and value.__module__ == module_name and isinstance(namespace, ModuleType):
            yield from _describe_members(value, module_name)
        elif isinstance(value, str | int | float) and not name.startswith("__"):
            yield value


def _describe_code(code: CodeType) -> Iterator[object]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _describe_code(constant)
        else:
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
