"""The provider, name and settings that identify a model. All are frozen, so that they can be cache keys."""

import hashlib
import json
import re
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from turnscope.base_model import FrozenModel
from turnscope.models import custom_headers
from turnscope.models.builtin import catalog

# The entry of `ModelSpec.automatic_options` that represents the options that request structured output.
SCHEMA_METHOD = "schema_method"


class Price(FrozenModel):
    """US dollars for a million tokens of one model."""

    model: str
    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(default=None, ge=0)


class Provider(FrozenModel):
    name: str
    kind: str
    preset: str | None = Field(default=None, exclude_if=lambda value: value is None)
    base_url: str = ""
    api_key_env: str | None = None
    api_key: SecretStr | None = None
    api_version: str | None = None
    organization: str | None = None
    concurrency: int | None = Field(default=None, ge=1, le=512)
    context: int | None = Field(default=None, ge=256)  # the context size in tokens
    vision: bool | None = Field(default=None, exclude_if=lambda value: value is None)  # whether images are accepted
    prices: tuple[Price, ...] = ()
    headers: custom_headers.HeaderTemplates = Field(default=(), repr=False, exclude_if=lambda value: not value)

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if not re.fullmatch(r"[\w.-]{1,40}", name):
            raise ValueError("use up to 40 letters, digits, dots, hyphens or underscores and no spaces, as in my-lab")
        return name

    @field_validator("headers", mode="before")
    @classmethod
    def _parse_headers(cls, headers: Any) -> custom_headers.HeaderTemplates:
        return custom_headers.parse_headers(headers)

    @field_validator("base_url")
    @classmethod
    def _normalize_base_url(cls, url: str) -> str:
        url_parts = urlsplit(url := url.strip())
        if url and (url_parts.scheme not in ("http", "https") or not url_parts.hostname or url_parts.port == 0):
            raise ValueError("enter a complete URL with its scheme and host, such as http://127.0.0.1:8080/v1")
        if url_parts.username or url_parts.password or url_parts.query or url_parts.fragment:
            raise ValueError("the URL is displayed and stored, so it may have no password or query; set an API key")
        return url.rstrip("/").removesuffix("/chat/completions")

    @property
    def key(self) -> str:
        """The API key as plain text, or an empty string."""
        return self.api_key.get_secret_value() if self.api_key else ""

    @property
    def server_hash(self) -> str:
        """A 16-bit hash that identifies the server. It is too short to reveal `base_url` in a recording."""
        address = self.kind if self.kind == "builtin" else self.base_url  # a built-in model's port varies
        return hashlib.blake2b(address.encode(), digest_size=2).hexdigest()

    @property
    def secrets(self) -> tuple[str, ...]:
        """The API key and the custom header values, which must be masked wherever a server quotes them."""
        return tuple(dict.fromkeys(filter(None, [self.key, *custom_headers.list_header_secrets(self.headers)])))


class Settings(FrozenModel):
    """A setting that is None is not sent, so the server's default applies."""

    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    seed: int | None = None
    stop: tuple[str, ...] | None = None
    reasoning: str | None = Field(default=None, pattern="^(none|minimal|low|medium|high|xhigh|max)$")
    stream: bool = True
    timeout: float = Field(default=600.0, gt=0, le=86_400)
    retries: int = Field(default=2, ge=0, le=10)
    # The number of alternatives to report for each token, with their log probabilities.
    logprobs: int | None = Field(default=None, ge=1, le=20, exclude_if=lambda value: value is None)
    extra_body: str | None = None  # JSON text, since a dict cannot be hashed

    @field_validator("stop", mode="before")
    @classmethod
    def _normalize_stop_sequences(cls, stop: Any) -> Any:
        return ((stop,) if isinstance(stop, str) else stop) if stop else None

    @field_validator("extra_body", mode="before")
    @classmethod
    def _serialize_extra_body(cls, body: Any) -> str | None:
        if not body:
            return None
        body = json.loads(body) if isinstance(body, str) else body
        if not isinstance(body, dict):
            raise ValueError('enter a JSON object, such as {"top_k": 20}')
        return json.dumps(body, ensure_ascii=False, allow_nan=False, default=str)

    def get_request_options(self) -> dict[str, Any]:
        """Return the settings that are sent to the server as options."""
        return self.model_dump(mode="json", exclude_none=True, exclude={"timeout", "retries", "extra_body"})


class ModelSpec(FrozenModel):
    provider: Provider
    model: str
    settings: Settings = Settings()
    is_completion: bool = Field(default=False, exclude_if=lambda value: not value)  # text completion, not chat
    automatic_options: frozenset[str] = Field(default=frozenset(), exclude=True)

    @property
    def name(self) -> str:
        return f"{self.provider.name}:{self.model}"

    @property
    def needs_download(self) -> bool:
        """Whether this is a built-in model that its first call would have to download."""
        return self.provider.kind == "builtin" and not catalog.is_downloaded(self.model)

    def with_automatic_options(self, *names: str) -> Self:
        """Return a copy in which these settings, or SCHEMA_METHOD, are defaults to drop if the server rejects them."""
        return self.model_copy(update={"automatic_options": self.automatic_options | set(names)})

    def with_completion_api(self) -> Self:
        return self.model_copy(update={"is_completion": True})

    def with_settings(self, **settings: Any) -> Self:
        """Return a copy in which `settings` replace the current values."""
        return self.model_copy(
            update={"settings": Settings.validate_user_input(dict(self.settings) | settings, "Settings")}
        )
