"""The race finder: the `check` option.

The program runs on one thread, and the finder works out what the chosen mode would have run side
by side. It needs nothing of the scheduler or of the guard's hooks.

1. `events` hears of each instruction of the user's code that may touch shared state (`codes`), and
   `accesses` tells which place it reads or writes (`shapes`, `effects`).
2. `threads` knows which *actor* is running (a task, a callback or a thread), and whether the mode
   would hold the loop lock there (`model`).
3. `shadows` remembers each place's accesses. Two of them race if one writes, neither happens before
   the other, and they have no lock in common.
4. *Happens before* is kept in vector clocks (`clocks`, `actors`). They pass through whatever
   schedules a callback (`loops`), a socket of this process (`sockets`) or a signal (`primitives`).
   A lock passes no clock by itself, or a race would hide behind whoever happened to go first; it
   does when one holder reads what another wrote.

All the finder's state is under one critical section, `actors.STATE`, which acts as a GIL would.
"""
