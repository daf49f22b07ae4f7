"""Settings as dotted names, such as `pattern_weights.bull_flag`."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from rainier_ab.documents import StrictModel

Settings = TypeVar("Settings", bound=StrictModel)


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping of dotted names. A name given twice is refused."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_group = isinstance(value, Mapping) and value
        entries = flatten(value, f"{prefix}{key}.") if is_group else {prefix + key: value}
        if repeated := flat.keys() & entries.keys():
            raise ValueError(f"{min(repeated)!r} is given twice. Keep one.")
        flat |= entries
    return flat


def nest(base: Mapping[str, Any], flat: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `base` with each dotted name set."""
    nested = dict(base)
    for name, value in flat.items():
        head, _, rest = name.partition(".")
        group = nested.get(head)
        nested[head] = (
            nest(group if isinstance(group, dict) else {}, {rest: value}) if rest else value
        )
    return nested


def overridden(settings: Settings, override: Mapping[str, Any]) -> Settings:
    """A validated copy of `settings`, with the dotted or nested names in `override` changed."""
    return settings.model_validate(nest(settings.model_dump(), flatten(override)))


def flat_settings(settings: StrictModel) -> dict[str, Any]:
    """Every setting by its dotted name, as a JSON value."""
    return flatten(settings.model_dump(mode="json"))


def differences(before: StrictModel, after: StrictModel) -> dict[str, tuple[Any, Any]]:
    """The old and new value of each setting that differs, by its dotted name."""
    old, new = flat_settings(before), flat_settings(after)
    pairs = {name: (old.get(name), new.get(name)) for name in old | new}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def covers(group: str, name: str) -> bool:
    """Whether the setting `name` is `group` itself, or is nested under it."""
    return name == group or name.startswith(f"{group}.")


def shared_settings(layer: Iterable[str], other: Iterable[str]) -> list[str]:
    """The settings that both layers cover, sorted. Of two nested names, the narrower is given."""
    others = list(other)
    return sorted(
        {max(a, b, key=len) for a in layer for b in others if covers(a, b) or covers(b, a)}
    )
