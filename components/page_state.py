"""Base classes for a page's typed state: a dataclass in session_state, and a model of the URL's query parameters."""

from collections.abc import Collection
from typing import Self, get_origin

import streamlit as st
from pydantic import BaseModel, ConfigDict, ValidationError

from components import url_state


class SessionState:
    """Base for a mutable dataclass with one instance per browser session. Every field needs a default.

    Call `load` at each use instead of keeping the instance: Streamlit stops a superseded script run on that access.
    Widget values stay under their widget keys.
    """

    @classmethod
    def get_session_key(cls) -> str:
        return f"state:{cls.__module__}.{cls.__qualname__}"

    @classmethod
    def load(cls) -> Self:
        """Return the session's instance, creating it on first use."""
        state = st.session_state.get(cls.get_session_key())
        if not isinstance(state, cls):  # also after Streamlit reloads the module that defines the class
            state = st.session_state[cls.get_session_key()] = cls()
        return state


class QueryParams(BaseModel):
    """Base for a model of query parameters. Every field needs a default.

    A `list[...]` field holds all the values of a repeated parameter, and any other field holds the last value. To
    name a field differently from its parameter, set `model_config = map_stored_keys(field_name="parameter")`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True)

    @classmethod
    def from_url(cls) -> Self:
        """Parse the URL. A parameter that is missing or invalid takes its field's default."""
        query, values = url_state.read_query(), dict[str, str | list[str]]()
        for field_name, field in cls.model_fields.items():
            parameter = field.alias or field_name
            if raw_values := query.get(parameter):
                values[parameter] = raw_values if get_origin(field.annotation) is list else raw_values[-1]
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            invalid_parameters = {detail["loc"][0] for detail in error.errors()}
            return cls.model_validate({name: value for name, value in values.items() if name not in invalid_parameters})

    def update_url(self) -> None:
        """Write the fields that were passed to the constructor. None or an empty list removes the parameter."""
        url_state.update_query(self._serialize_fields())

    def replace_url(self, keep: Collection[str] = ()) -> None:
        """Write the fields that were passed to the constructor, and remove all other parameters not in `keep`."""
        retained_query = {name: values for name, values in url_state.read_query().items() if name in keep}
        url_state.replace_query(retained_query | self._serialize_fields())

    def _serialize_fields(self) -> url_state.Query:
        fields = self.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return {
            parameter: [str(item) for item in (value if isinstance(value, list) else [value]) if item is not None]
            for parameter, value in fields.items()
        }
