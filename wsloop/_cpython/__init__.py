"""Everything that depends on CPython's private names and layouts, or on its version."""
