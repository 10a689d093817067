"""The event loop itself, which joins the other parts together."""
