# Compiled, as each large read asks.
