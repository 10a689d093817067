"""Locks and channels for ordinary tasks, parallel tasks and threads, as in tokio::sync."""

from wsloop.sync._broadcast import BroadcastReceiver, BroadcastSender, broadcast
from wsloop.sync._errors import Closed, Empty, Full, Lagged
from wsloop.sync._exports import export as _export
from wsloop.sync._mpsc import (
    OneshotReceiver,
    OneshotSender,
    Receiver,
    Sender,
    SendPermit,
    WeakSender,
    mpsc,
    oneshot,
)
from wsloop.sync._notify import Notify
from wsloop.sync._permits import Guard, Mutex, Permit, RwLock, Semaphore, WriteGuard
from wsloop.sync._watch import WatchReceiver, WatchSender, watch

__all__ = [
    "BroadcastReceiver",
    "BroadcastSender",
    "Closed",
    "Empty",
    "Full",
    "Guard",
    "Lagged",
    "Mutex",
    "Notify",
    "OneshotReceiver",
    "OneshotSender",
    "Permit",
    "Receiver",
    "RwLock",
    "Semaphore",
    "SendPermit",
    "Sender",
    "WatchReceiver",
    "WatchSender",
    "WeakSender",
    "WriteGuard",
    "broadcast",
    "mpsc",
    "oneshot",
    "watch",
]

for _name in __all__:
    if isinstance(globals()[_name], type):
        _export(globals()[_name], __name__)
