"""Pydantic base class and configuration shared by settings and stored records."""

from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from turnscope.errors import UserError


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def validate_user_input(cls, values: object, error_prefix: str) -> Self:
        """Validate `values`, or raise a UserError that starts with `error_prefix` and names each invalid field."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            messages = (
                ": ".join([*map(str, detail["loc"]), detail["msg"].removeprefix("Value error, ")])
                for detail in error.errors()
            )
            raise UserError(f"{error_prefix}: {'; '.join(messages)}.") from None


def map_stored_keys(**stored_keys: str) -> ConfigDict:
    """Return a model configuration that reads and writes each named field under its key in the stored format."""
    return ConfigDict(
        alias_generator=lambda field_name: stored_keys.get(field_name, field_name),
        validate_by_name=True,
        serialize_by_alias=True,
    )
