"""Validates TOML tables against msgspec schemas."""

import re
from typing import Any
lazy from difflib import get_close_matches

import msgspec
lazy from msgspec import inspect


def convert_table[T](table: object, schema: type[T]) -> T:
    """Convert `table` to `schema`, or raise `ValueError`. The message for an unknown key suggests the closest one."""
    try:
        return msgspec.convert(table, schema)
    except msgspec.ValidationError as error:
        if not (match := re.fullmatch(r"(?s)Object contains unknown field `(.*?)`(?: - at `\$(.*)`)?", str(error))):
            raise ValueError(str(error).replace("`$.", "`")) from None
    parent_keys = re.findall(r"\.(\w+)", match[2] or "")
    struct: Any = inspect.type_info(schema)
    for key in parent_keys:
        field_type = next(field.type for field in struct.fields if field.encode_name == key)
        struct = next(member for member in getattr(field_type, "types", [field_type]) if hasattr(member, "fields"))
    keys = [field.encode_name for field in struct.fields]
    closest = get_close_matches(match[1], keys, 1)
    hint = f"did you mean {closest[0]}?" if closest else f"the keys are {', '.join(keys)}"
    location = f" in [{'.'.join(parent_keys)}]" if parent_keys else ""
    raise ValueError(f"there is no key {match[1]!r}{location}; {hint}")
