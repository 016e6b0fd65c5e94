"""Makes the imports inside third-party packages lazy.

LangChain imports whole vendor SDKs, of which Turnscope uses a few modules: it sends the requests itself.
"""

import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import override

lazy from pydantic import BaseModel

LAZY_PACKAGES = ("openai", "anthropic", "langsmith", "langchain_core", "langchain_openai", "rich", "httpx2")


class _AllModuleNames:
    def __contains__(self, module_name: str) -> bool:
        return True


class _LazyImportLoader(SourceFileLoader):
    @override
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__lazy_modules__"] = _AllModuleNames()
        super().exec_module(module)


class _LazyImportFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name.partition(".")[0] in LAZY_PACKAGES else None
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _LazyImportLoader(name, spec.loader.path)
        return spec


@functools.cache
def make_imports_lazy() -> None:
    """Treat each module-level import in LAZY_PACKAGES as `lazy import`. Call it before they are imported.

    `sys.set_lazy_imports_filter` cannot do this: it would also make Turnscope's own imports all lazy or all eager.
    """
    sys.meta_path.insert(0, _LazyImportFinder())


@functools.cache
def import_with_deferred_models(module_name: str) -> None:
    """Import a module whose Pydantic models are seldom used, so that each builds its validator on first use."""
    BaseModel.model_config["defer_build"] = True  # each subclass copies this when it is defined
    try:
        importlib.import_module(module_name)
    finally:
        BaseModel.model_config.pop("defer_build", None)
