"""The home queue: callbacks in asyncio's order, their timers, and the ways in for other threads."""
