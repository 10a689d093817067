"""Seeded programs that are right on asyncio and on threads, run in each parallel mode."""
