"""The child processes. Each holds the module state of one scope, such as a branch, and is reused once released.

Everything here runs on the background event loop.
"""

import asyncio
import hashlib
import tokenize
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from turnscope.errors import UserError
from turnscope.python_source import tool_declarations
from turnscope.python_source.parser import parse_source
from turnscope.tools.real_python.process import PythonProcess, UserCodeError
from turnscope.tools.real_python.sources import PythonSource

MAX_PROCESSES = 12
IMPORT_TIMEOUT_SECONDS = 120.0
IDLE_TIMEOUT_SECONDS = 3_600.0


@dataclass(eq=False)
class PoolEntry:
    source: PythonSource
    process: PythonProcess = field(init=False)
    scope: str | None = None  # None if any scope may take the process
    version: str = ""  # empty until the process has started
    is_leased: bool = False
    has_initial_state: bool = False  # the module is imported, and nothing has been called
    was_imported_for_lease: bool = False  # the current lease did not continue from an earlier one
    idle_timer: asyncio.TimerHandle | None = None


_pool_entries: list[PoolEntry] = []  # least recently used first
_entry_released_event = asyncio.Event()
_imported_paths: dict[PythonSource, set[str]] = {}


def read_source_text(source: PythonSource) -> str:
    if not source.path:
        return source.pasted_text
    try:
        with tokenize.open(source.path) as file:
            return file.read()
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{source.path} cannot be read: {getattr(error, 'strerror', error)}.") from None


def compute_version(source: PythonSource) -> str:
    """Hash the source and the project modules that it has imported."""
    digest = hashlib.sha256(read_source_text(source).encode(errors="surrogatepass"))
    for path in sorted(_imported_paths.get(source, ())):
        with suppress(OSError):
            digest.update(Path(path).read_bytes())
    return digest.hexdigest()[:16]


@asynccontextmanager
async def lease_process(
    source: PythonSource, scope: str | None, snapshot: dict[str, str] | None = None
) -> AsyncIterator[PoolEntry]:
    """Yield the process of `scope`. If it has none, import the module and restore `snapshot`.

    With `scope=None` the caller must not change the module's state.
    """
    while not (entry := _find_entry(source, scope)):
        _entry_released_event.clear()
        await _entry_released_event.wait()
    entry.is_leased, entry.was_imported_for_lease = True, False
    if entry.idle_timer:
        entry.idle_timer.cancel()
    has_scope_state, entry.scope = scope is not None and entry.scope == scope, scope
    try:
        if entry.version and (not entry.process.is_alive or entry.version != compute_version(source)):
            entry.process.kill_process()
            entry.version = ""
        if not entry.version or not has_scope_state:
            await _import_module(entry, snapshot or {})
        entry.has_initial_state = scope is None
        yield entry
    finally:
        entry.is_leased = False
        _pool_entries.remove(entry)
        if entry.version and entry.process.is_alive:
            _pool_entries.append(entry)
            entry.idle_timer = asyncio.get_running_loop().call_later(IDLE_TIMEOUT_SECONDS, _discard_entry, entry)
        _entry_released_event.set()


def release_scope(scope: str) -> None:
    for entry in _pool_entries:
        if entry.scope == scope:
            entry.scope = None


async def close_processes() -> None:
    for entry in [entry for entry in _pool_entries if not entry.is_leased]:
        _discard_entry(entry)


def _find_entry(source: PythonSource, scope: str | None) -> PoolEntry | None:
    """Return an entry for `scope`, or None if the caller must wait for one."""
    source_entries = [entry for entry in _pool_entries if entry.source == source]
    for entry in source_entries:
        if scope is not None and entry.scope == scope:
            return None if entry.is_leased else entry
    for entry in source_entries:
        if entry.scope is None and not entry.is_leased:
            return entry
    if len(_pool_entries) >= MAX_PROCESSES:
        idle_entries = [entry for entry in _pool_entries if not entry.is_leased]
        if not (oldest_entry := min(idle_entries, key=lambda entry: entry.scope is not None, default=None)):
            return None
        if oldest_entry.source == source:
            return oldest_entry
        _discard_entry(oldest_entry)
    _pool_entries.append(PoolEntry(source))
    return _pool_entries[-1]


def _discard_entry(entry: PoolEntry) -> None:
    if entry.idle_timer:
        entry.idle_timer.cancel()
    entry.process.kill_process()
    _pool_entries.remove(entry)


async def _import_module(entry: PoolEntry, snapshot: dict[str, str]) -> None:
    source, entry.was_imported_for_lease = entry.source, True
    if entry.version and entry.has_initial_state and not snapshot:
        return
    version, known_paths = compute_version(source), _imported_paths.setdefault(source, set())
    if not entry.version:
        source_description = await asyncio.to_thread(_describe_source, source)
        entry.process = await PythonProcess.start_process(
            source.interpreter, dict(source.environment), source_description
        )
    try:
        module_paths = await entry.process.send_request("import_module", IMPORT_TIMEOUT_SECONDS, snapshot=snapshot)
    except UserCodeError as error:
        reason = str(error) if entry.process.is_alive else error.detail  # only the output explains an exit
        entry.process.kill_process()
        raise UserError(f"{source.path or 'The pasted code'} could not be imported. {reason[:2000]}") from None
    entry.process.pop_output()
    if new_paths := set(module_paths) - known_paths - {str(source.path or "<pasted code>")}:
        known_paths |= new_paths
        version = compute_version(source)
    entry.version = version


def _describe_source(source: PythonSource) -> dict[str, Any]:
    text, listed_function_names, public_function_names = read_source_text(source), [], []
    with suppress(UserError):  # the child reports a syntax error
        parsed_source = parse_source(text)
        listed_function_names = [function.name for function in tool_declarations.find_listed_functions(parsed_source)]
        public_function_names = [function.name for function in tool_declarations.find_public_functions(parsed_source)]
    return {
        "path": str(source.path or "<pasted code>"),
        "text": text,
        "is_file": bool(source.path),
        "listed_functions": listed_function_names,
        "public_functions": public_function_names,
    }
