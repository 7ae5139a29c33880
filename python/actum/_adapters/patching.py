"""Replacing a framework's functions, and putting them back."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .._errors import BadInput, NotFound


def framework(module: str, package: str) -> Any:
    try:
        return import_module(module)
    except ImportError as cause:
        raise NotFound(f"cannot import {module}; install or upgrade {package}") from cause


def require(owner: Any, name: str) -> Any:
    """A hook point. Without it tools would run unrecorded, so its absence is an error."""
    try:
        return inspect.getattr_static(owner, name)
    except AttributeError:
        where = getattr(owner, "__name__", type(owner).__name__)
        message = f"{where} has no `{name}`; use a version that docs/frameworks.md lists"
        raise BadInput(message) from None


class Instrumentation:
    """A framework that is being recorded, until ``undo`` or the end of a ``with`` block."""

    def __init__(self) -> None:
        self._undoing: list[Callable[[], object]] = []

    def undo(self) -> None:
        """Puts the framework back as it was."""
        while self._undoing:
            self._undoing.pop()()

    def __enter__(self) -> Instrumentation:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def _around(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Sends calls of ``owner.name`` to ``wrapper``, with the original as its first argument."""
        stored = require(owner, name)
        is_bound = isinstance(stored, (staticmethod, classmethod))
        original = stored.__func__ if is_bound else stored

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, type(stored)(replacement) if is_bound else replacement)
        self._undoing.append(lambda: setattr(owner, name, stored))


_active: dict[str, Instrumentation] = {}


def replace(name: str, install: Callable[[Instrumentation], None]) -> Instrumentation:
    """Instruments a framework wholly or not at all, in place of any earlier instrumentation."""
    if name in _active:
        _active.pop(name).undo()
    patches = Instrumentation()
    try:
        install(patches)
    except BaseException:
        patches.undo()
        raise
    _active[name] = patches
    return patches
