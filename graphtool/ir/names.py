"""Legal and unused names."""

import re
from collections.abc import Iterable

_NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*")


def is_legal(name: str, *, in_function: bool = False) -> bool:
    """Whether TensorFlow imports a node of this name."""
    if in_function and name.startswith("_"):
        name = f"x{name}"
    return _NODE_NAME.fullmatch(name) is not None


def legal(name: str) -> str:
    """The nearest legal node name."""
    return re.sub(r"[^A-Za-z0-9_./>-]", "_", name).lstrip("_/>-") or "node"


def identifier(name: str) -> str:
    """The nearest name that is safe for a function or its arguments."""
    return re.sub(r"^[^A-Za-z]+", "", re.sub(r"[^A-Za-z0-9]", "_", name)) or "unknown"


class NamePool:
    """Hands out names that nothing else has."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._next_suffix: dict[str, int] = {}

    def fresh(self, wish: str) -> str:
        """The wish itself, or else the first free one of `wish_0`, `wish_1`, ..."""
        name = wish
        while name in self.taken:
            suffix = self._next_suffix.get(wish, 0)
            self._next_suffix[wish] = suffix + 1
            name = f"{wish}_{suffix}"
        self.taken.add(name)
        return name
