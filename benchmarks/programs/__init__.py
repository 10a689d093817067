"""Ordinary CPU-heavy asyncio programs, which know nothing of wsloop.

They are model-written, in the manner of everyday scripts, and without a look at what wsloop can
prove isolated. They sample styles, and are not a survey of real code.
"""
