"""Validated settings, with messages that name the file, the field and the mend."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Discriminator, ValidationError, model_validator

from marl_security.base.errors import InputError, suggestion
from marl_security.base.files import parse_yaml


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

    def but(self, **changes: Any) -> Self:
        return self.model_validate(self.model_dump(exclude_unset=True) | changes)

    @model_validator(mode="before")
    @classmethod
    def _check_keys_and_fill_parts(cls, given: Any) -> Any:
        """A section given in part keeps the rest of its default, unless it names another kind."""
        if not isinstance(given, dict):
            return given
        filled = dict(given)
        for key, value in given.items():
            if key not in cls.model_fields:
                mend = suggestion(str(key), cls.model_fields)
                raise ValueError(f"'{key}' is not a setting. {mend}")
            default = cls.model_fields[key].default
            if isinstance(default, BaseModel) and isinstance(value, dict):
                rest = default.model_dump(exclude_unset=True)
                if value.get("name", rest.get("name")) in (None, getattr(default, "name", None)):
                    filled[key] = rest | value
        return filled


def by_name(default: str, *names: str) -> Discriminator:
    """Picks the member of a union of settings by its `name`."""

    def name_of(given: Any) -> Any:
        name = (
            given.get("name", default) if isinstance(given, dict) else getattr(given, "name", None)
        )
        return name if isinstance(name, str) else None

    message = f"Should be a section whose 'name' is one of {', '.join((default, *names))}"
    return Discriminator(name_of, custom_error_type="name", custom_error_message=message)


def validate[Model: BaseModel](model: type[Model], given: Any, source: str) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as failure:
        error = failure.errors()[0]
    field = _field_name(given, error["loc"])
    if error["type"] == "value_error":
        problem = error["msg"].removeprefix("Value error, ")
    elif error["type"] == "missing":
        problem = f"'{error['loc'][-1]}' is missing. Add it."
    else:
        problem = f"{error['msg']}, not {error['input']!r:.60}."
    raise InputError(": ".join(part for part in (source, field, problem) if part))


def _field_name(given: Any, location: Iterable[str | int]) -> str:
    """The dotted path into the user's data, without the union tags that pydantic adds."""
    parts = []
    for part in location:
        in_list = isinstance(given, list) and isinstance(part, int) and part < len(given)
        if in_list or (isinstance(given, dict) and part in given):
            given = given[part]
            parts.append(str(part))
    return ".".join(parts)


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    """`a.b=1` words from the command line; each value is read as YAML."""
    overrides = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not key or not equals:
            raise InputError(f"'{word}' is not an override. Write key=value, as in env.horizon=50.")
        overrides[key] = parse_yaml(value, f"override {key}")
    return overrides


def with_overrides(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A copy with each dotted key set. A mapping with a new `name` starts from its defaults."""
    merged = copy.deepcopy(dict(settings))
    for key in sorted(overrides, key=lambda key: (key.count("."), not key.endswith(".name"))):
        *parents, last = key.split(".")
        target = merged
        for parent in parents:
            if target.get(parent) is None:
                target[parent] = {}
            target = target[parent]
            if not isinstance(target, dict):
                raise InputError(f"override {key}: '{parent}' has no parts. Set it as a whole.")
        if parents and last == "name" and target.get(last) != overrides[key]:
            target.clear()
        target[last] = copy.deepcopy(overrides[key])
    return merged
