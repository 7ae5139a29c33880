"""Describing objects that are not of the exact built-in types, one level at a time.

A library's types are looked for only if it is already imported. If anything here raises, the value
is recorded as its type alone.
"""

from __future__ import annotations

import array
import collections
import datetime
import decimal
import enum
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, MappingView, Set
from itertools import chain, islice
from typing import Any

#: An address differs from run to run, so the same call would never look the same.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=[>,;])")

#: An array with more items than this cannot fit in a body.
_MAX_ITEMS = 8 << 20

_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX)

#: What `describe` gives: `same`, `number`, `list`, `set`, `mapping` or a tag, and the content.
Shape = tuple[str, object]


def describe(value: Any) -> Shape:
    try:
        return _known(value) or _from_library(value) or _opaque(value)
    except KeyboardInterrupt:
        raise
    except BaseException:
        return "$object", {"type": _name(type(value))}


def _name(kind: type) -> str:
    module = kind.__module__
    return kind.__qualname__ if module == "builtins" else f"{module}.{kind.__qualname__}"


def _mapping(pairs: Iterable[tuple[object, object]]) -> Shape:
    return "mapping", list(chain.from_iterable(pairs))


def _attributes(value: object, names: Iterable[str]) -> Shape:
    missing = object()
    found = ((name, getattr(value, name, missing)) for name in names)
    return _mapping(pair for pair in found if pair[1] is not missing)


def _is(value: object, module: str, name: str) -> bool:
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def _decimal(number: int) -> decimal.Decimal:
    """Halves a long integer, as converting it whole takes time in the square of its length."""
    half = number.bit_length() // 2
    if half < 2048:
        return decimal.Decimal(number)
    high, low = _decimal(number >> half), _decimal(number & ((1 << half) - 1))
    return _EXACT.fma(high, _EXACT.power(2, half), low)


def _known(value: Any) -> Shape | None:
    # A subclass is read through its base, whatever it overrides, and `__class__` is not believed.
    kind = type(value)
    if issubclass(kind, enum.Enum):
        return "same", value.value
    if issubclass(kind, int):
        return "number", str(_decimal(int.__int__(value)))
    if issubclass(kind, str):
        return "same", str.__str__(value)
    if issubclass(kind, float):
        return "same", float.__float__(value)
    if issubclass(kind, (bytes, bytearray, memoryview)):
        return "same", memoryview(value).tobytes()
    if issubclass(kind, decimal.Decimal):
        return "$decimal", decimal.Decimal.__str__(value)
    if issubclass(kind, datetime.datetime):
        return "$datetime", value.isoformat()
    if issubclass(kind, datetime.date):
        return "$date", value.isoformat()
    if issubclass(kind, datetime.time):
        return "$time", value.isoformat()
    if issubclass(kind, datetime.timedelta):
        return "$duration", f"{value // datetime.timedelta(microseconds=1)}e-6"
    if hasattr(kind, "__dataclass_fields__"):
        return _attributes(value, (it.name for it in sys.modules["dataclasses"].fields(value)))
    if issubclass(kind, tuple):
        items, names = list(tuple.__iter__(value)), getattr(kind, "_fields", None)
        return ("list", items) if names is None else _mapping(zip(names, items, strict=True))
    if issubclass(kind, list):
        return "list", list.copy(value)
    if issubclass(kind, dict):
        return _mapping(dict.items(value))
    if issubclass(kind, types.SimpleNamespace):
        return _mapping(vars(value).items())
    if issubclass(kind, os.PathLike):
        return "same", os.fspath(value)
    if issubclass(kind, Iterator):
        return None
    if issubclass(kind, Mapping):
        # Headers and the like may have more pairs than keys.
        return _mapping(islice(value.items(), _MAX_ITEMS))
    if issubclass(kind, Set):
        return "set", list(islice(value, _MAX_ITEMS))
    if issubclass(kind, (collections.deque, array.array, MappingView)):
        return "list", list(value)
    if issubclass(kind, (collections.UserList, collections.UserString)):
        return "same", value.data
    return None


def _from_library(value: Any) -> Shape | None:
    kind = type(value)
    if _is(value, "uuid", "UUID"):
        return "same", str(value)
    if _is(value, "pydantic.root_model", "RootModel"):
        return "same", value.root
    if _is(value, "pydantic.main", "BaseModel") or _is(value, "pydantic.v1.main", "BaseModel"):
        fields = chain(vars(value).items(), (getattr(value, "model_extra", None) or {}).items())
        return _mapping(fields)
    if hasattr(kind, "__attrs_attrs__"):
        return _attributes(value, (it.name for it in kind.__attrs_attrs__))
    if _is(value, "numpy", "datetime64"):
        return "$datetime", str(value)
    if _is(value, "numpy", "generic"):
        # `item` drops a duration's unit, and has nothing to give for a long double.
        item = value if _is(value, "numpy", "timedelta64") else value.item()
        return None if type(item) is kind else ("same", item)
    if _is(value, "numpy", "ndarray"):
        return _array(value)
    if _is(value, "pandas", "DataFrame"):
        return "same", value.to_dict("split")
    if hasattr(kind, "__array__") and hasattr(kind, "tolist"):
        return "same", value.tolist()
    return None


def _array(value: Any) -> Shape:
    if value.size > _MAX_ITEMS and not value.dtype.hasobject:
        import hashlib

        about = f"array of {value.dtype}, shape {value.shape}"
        digest = hashlib.sha256(about.encode())
        for at in range(0, value.size, 1 << 16):
            digest.update(value.flat[at : at + (1 << 16)].tobytes())
        start = f"{about}: {value.flat[:32].tolist()}"[:1024]
        return "$abridged", {"sha256": digest.hexdigest(), "length": value.nbytes, "start": start}
    if value.dtype.kind in "Mm":
        return ("list", list(value)) if value.ndim else ("same", value[()])
    return "same", value.tolist()


def _opaque(value: Any) -> Shape:
    kind: Any = type(value)
    about: dict[str, object] = {"type": _name(kind)}
    if issubclass(kind, Iterator):
        return "$object", about
    if kind.__repr__ is not object.__repr__:
        return "$object", about | {"repr": _ADDRESS.sub("", repr(value))}
    members = dict(getattr(value, "__dict__", {}))
    for base in kind.__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                members[name] = slot.__get__(value)
    public = {name: it for name, it in members.items() if not name.startswith("_")}
    if public and len(public) == len(members):
        return _mapping(public.items())
    return "$object", about | ({"public": public} if public else {})
