"""Faults put in on purpose, each with the scenario that must notice and what it must say."""

from typing import NamedTuple


class Mutant(NamedTuple):
    module: str
    right: str
    wrong: str
    scenario: str
    complaint: str


MUTANTS = {
    "no-last-searcher-recheck": Mutant(
        "_scheduler/worker",
        "and self.shared.has_work():",
        "and False:",
        "injected_job_wakes_a_worker",
        "deadlock",
    ),
    "steal-without-compare-and-swap": Mutant(
        "_scheduler/deque",
        "if compare_and_swap(victim.head, head, packed(first, first + taken)):",
        "if exchange(victim.head, packed(first, first + taken)) or True:",
        "deque_gives_each_job_once",
        "not exactly once",
    ),
    "driver-sleeps-unannounced": Mutant(
        "_modes/loop_strand",
        "store(self.home.inbox.sleeping, 1)",
        "pass",
        "spawn_from_another_thread_wakes_the_loop",
        "deadlock",
    ),
    "sleeping-only-released": Mutant(
        "_loop/turns",
        "    store(home.inbox.sleeping, 1)\n        unlocks",
        "    publish(home.inbox.sleeping, 1)\n        unlocks",
        "call_from_another_thread_wakes_the_loop",
        "deadlock",
    ),
    "early-wake-up-forgotten": Mutant(
        "sync/_parking",
        "if compare_and_swap(self.state, UNARMED, WOKEN):",
        "if load(self.state) == UNARMED:",
        "thread_wakes_a_task_that_is_about_to_wait",
        "deadlock",
    ),
    "release-wakes-nobody": Mutant(
        "_scheduler/lock",
        "-LOCKED) & SLEEPER:",
        "-LOCKED) & 0:",
        "loop_lock_excludes_and_wakes_its_waiters",
        "deadlock",
    ),
}
