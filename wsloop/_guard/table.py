"""A cache that every thread can read on every call, because reading it writes nothing."""

from __future__ import annotations

import cython

if not cython.compiled:
    from wsloop._native.system import atomic, peek, publish

VALUE_BITS = 255  # No address uses its top byte, so a value fits beside one.
SCATTER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio.


class AddressTable:
    """Maps an address to a number from 1 to 255. Each key has two slots, and may be pushed out."""

    if not cython.compiled:
        entries: list[atomic]  # Each word is a whole entry, so none needs a partner.

    def get(self, key: int) -> int:
        """Return 0 if the key is not there."""
        slot = key * SCATTER >> 52
        entry = peek(self.entries[slot])
        if entry >> 8 != key:
            entry = peek(self.entries[slot ^ 1])
        return entry & VALUE_BITS if entry >> 8 == key else 0

    def put(self, key: int, value: int) -> None:
        slot = key * SCATTER >> 52
        publish(self.entries[slot ^ 1], peek(self.entries[slot]))
        publish(self.entries[slot], key << 8 | value)

    def clear(self) -> None:
        for slot in range(4096):
            publish(self.entries[slot], 0)
