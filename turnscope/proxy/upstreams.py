"""The base URL variables of the vendors' clients, and the upstream provider that each one selects."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from dotenv import dotenv_values

from turnscope.errors import UserError
from turnscope.models.config import get_origin, normalize_base_url
from turnscope.models.http_client import is_distinctive_secret
from turnscope.models.providers import PROVIDER_ADAPTERS
from turnscope.models.spec import Provider
from turnscope.proxy import program_files


class ClientVariable(NamedTuple):
    name: str
    provider_kind: str
    key_name: str
    path_suffix: str = ""  # the end of the vendor's base URL, which a client may expect
    fallback_name: str = ""  # the variable that the client reads if this one is not set


CLIENT_VARIABLES = (
    ClientVariable("OPENAI_BASE_URL", "openai", "OPENAI_API_KEY", "/v1"),
    ClientVariable("OPENAI_API_BASE", "openai", "OPENAI_API_KEY", "/v1", "OPENAI_BASE_URL"),
    ClientVariable("ANTHROPIC_BASE_URL", "anthropic", "ANTHROPIC_API_KEY"),
    ClientVariable("ANTHROPIC_API_URL", "anthropic", "ANTHROPIC_API_KEY", "", "ANTHROPIC_BASE_URL"),
    ClientVariable("DEEPSEEK_API_BASE", "deepseek", "DEEPSEEK_API_KEY", "/v1"),
    ClientVariable("DEEPSEEK_BASE_URL", "deepseek", "DEEPSEEK_API_KEY", "/v1"),
    ClientVariable("OLLAMA_HOST", "ollama", "OLLAMA_API_KEY"),
)
OTHER_VENDOR_KEY_NAMES = {"anthropic": ("ANTHROPIC_AUTH_TOKEN",)}


class Upstream(NamedTuple):
    variable: ClientVariable
    provider: Provider
    error: str = ""  # why nothing may be forwarded
    # Maps each value that must not be sent as the API key to its variable. Set if the base URL is the vendor's default.
    forbidden_keys: Mapping[str, str] = MappingProxyType({})
    # The only API keys that may be sent. Set if the base URL is from a dotenv file, which the program may not load.
    allowed_keys: frozenset[str | None] | None = None

    def get_error(self, api_keys: Sequence[str]) -> str:
        """Return why a request with `api_keys` must not be forwarded, or ""."""
        key_descriptions = [self.forbidden_keys[key] for key in api_keys if key in self.forbidden_keys]
        if self.allowed_keys is not None and any(map(is_distinctive_secret, set(api_keys) - self.allowed_keys)):
            key_descriptions.append("a key that is not in the dotenv file with the base URL")
        return self.error or (
            _format_ambiguous_url_error(self.variable, f"The program sent {key_descriptions[0]}")
            if key_descriptions
            else ""
        )


def resolve_upstreams(environment: Mapping[str, str], command: Sequence[str]) -> list[Upstream]:
    """Return where each client of the program would send its requests, without Turnscope."""
    dotenv_files = {path: _read_dotenv_file(path) for path in program_files.find_dotenv_files(command)}
    dotenv_file_values = frozenset(value for values in dotenv_files.values() for value in values.values())
    variable_sources = [environment, *dotenv_files.values()]
    source_bytes = b"\n".join(program_files.read_source_files(command))
    upstreams = []
    for variable in CLIENT_VARIABLES:
        try:
            url = _get_intended_url(variable, environment, dotenv_files)
            forbidden_keys = {} if url else _find_forbidden_keys(variable, variable_sources)
            # A program that reads the variable itself may have a default of its own, which Turnscope overrides.
            if not url and variable.provider_kind != "ollama" and variable.name.encode() in source_bytes:
                raise UserError(_format_ambiguous_url_error(variable, f"The program reads {variable.name} itself"))
            # Some clients read both variables, and Turnscope's value of this one takes precedence.
            if not url and (other_name := _find_alternative_name(variable, variable_sources)):
                raise UserError(_format_ambiguous_url_error(variable, f"{other_name} is set"))
            is_from_dotenv = url and not (environment.get(variable.name) or environment.get(variable.fallback_name))
            allowed_keys = dotenv_file_values if is_from_dotenv else None
            upstreams.append(Upstream(variable, _build_provider(variable, url), "", forbidden_keys, allowed_keys))
        except UserError as error:
            upstreams.append(Upstream(variable, _build_provider(variable, ""), str(error)))
    return upstreams


def _read_dotenv_file(path: Path) -> Mapping[str, str | None]:
    try:
        return dotenv_values(path, encoding="utf-8-sig")
    except OSError, ValueError:  # the program cannot load it either
        return {}


def _find_alternative_name(
    variable: ClientVariable, variable_sources: Sequence[Mapping[str, str | None]]
) -> str | None:
    """Return the name of a base URL variable that is set, and that shares its key variable with `variable`."""
    names = (
        other_variable.name
        for other_variable in CLIENT_VARIABLES
        if other_variable.key_name == variable.key_name and other_variable != variable
    )
    return next((name for name in names if any(values.get(name) for values in variable_sources)), None)


def _get_intended_url(
    variable: ClientVariable, environment: Mapping[str, str], dotenv_files: Mapping[Path, Mapping[str, str | None]]
) -> str:
    """Return the base URL from `environment` or `dotenv_files`, or "" for the vendor's default."""

    def get_url(values: Mapping[str, str | None]) -> str:
        return (values.get(variable.name) or values.get(variable.fallback_name) or "").strip()

    candidate_urls = {
        get_url({**values, **environment})
        for values in dotenv_files.values()
        if get_url(values) or values.get(variable.key_name)
    }
    # A program that needs a key and has none in the environment must load a file.
    if not candidate_urls or variable.key_name in environment or get_url(environment):
        candidate_urls.add(get_url(environment))
    if len(candidate_urls) > 1:
        path_list_text = " or ".join(map(str, dotenv_files))
        raise UserError(_format_ambiguous_url_error(variable, f"The program may or may not load {path_list_text}"))
    return candidate_urls.pop()


def _find_forbidden_keys(
    variable: ClientVariable, variable_sources: Sequence[Mapping[str, str | None]]
) -> dict[str, str]:
    configured_keys = {
        values.get(name)
        for values in variable_sources
        for name in (variable.key_name, *OTHER_VENDOR_KEY_NAMES.get(variable.provider_kind, ()))
    }
    return {
        value: name
        for values in variable_sources
        for name, value in values.items()
        if value and value not in configured_keys
    }


def _format_ambiguous_url_error(variable: ClientVariable, reason: str) -> str:
    return (
        f"{reason}, and {variable.name} is not exported, so Turnscope cannot tell which server the API key is for. "
        f"Export {variable.name} (the vendor's is {PROVIDER_ADAPTERS[variable.provider_kind].base_url}), or use -m."
    )


def _build_provider(variable: ClientVariable, url: str) -> Provider:
    kind = variable.provider_kind
    base_url = normalize_base_url(kind, url)
    is_vendor_origin = get_origin(base_url) == get_origin(PROVIDER_ADAPTERS[kind].base_url)
    # Only the vendor's own server charges the vendor's prices.
    values = {"name": kind, "kind": kind if is_vendor_origin else "compatible", "base_url": base_url}
    return Provider.validate_user_input(values | {"api_key_env": variable.key_name}, variable.name)
