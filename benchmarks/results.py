"""The samples taken on one interpreter, and their JSON file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .catalog import METRICS

DIRECTORY = Path(__file__).resolve().parent / "results"


class NotMeasured(LookupError):
    pass


@dataclass
class Results:
    machine: dict[str, Any]
    # workload -> contender -> metric -> one value for each round
    samples: dict[str, dict[str, dict[str, list[float]]]] = field(default_factory=dict)
    # workload -> contender -> what went wrong
    failures: dict[str, dict[str, str]] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Results":
        return cls(**json.loads(path.read_text()))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    def merge_into(self, folder: Path) -> None:
        """Replace what this run measured, in the folder's file for this interpreter."""
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self.build}.json"
        if path.exists():
            self.keep_others_from(Results.load(path))
        self.save(path)

    @property
    def build(self) -> str:
        return str(self.machine["build"])

    def add(self, name: str, contender: str, sample: dict[str, float]) -> None:
        metrics = self.samples.setdefault(name, {}).setdefault(contender, {})
        for metric, value in sample.items():
            metrics.setdefault(metric, []).append(value)

    def fail(self, name: str, contender: str, reason: str) -> None:
        """One bad round disqualifies the good ones."""
        self.samples.setdefault(name, {}).pop(contender, None)
        self.failures.setdefault(name, {})[contender] = reason

    def failure(self, name: str, contender: str) -> str | None:
        return self.failures.get(name, {}).get(contender)

    def keep_others_from(self, earlier: "Results") -> None:
        """Whole workloads only: a ratio never mixes two runs."""
        for name in earlier.samples.keys() - self.samples.keys():
            self.samples[name] = earlier.samples[name]
            if name in earlier.failures:
                self.failures[name] = earlier.failures[name]

    def names(self, prefix: str) -> list[str]:
        return sorted(name for name in self.samples if name.startswith(prefix))

    def values(self, name: str, contender: str, metric: str = "rate") -> list[float]:
        try:
            return self.samples[name][contender][metric]
        except KeyError:
            raise NotMeasured(name, contender) from None

    def median(self, name: str, contender: str, metric: str = "rate") -> float:
        return statistics.median(self.values(name, contender, metric))

    def spread(self, name: str, contender: str, metric: str) -> float:
        """The rounds' median distance from their median, as a share of it."""
        middle = self.median(name, contender, metric)
        distances = [abs(value - middle) for value in self.values(name, contender, metric)]
        return statistics.median(distances) / (middle or 1)

    def ratio(self, name: str, contender: str, base: str, metric: str = "rate") -> float:
        """Round by round, because a shared host's speed drifts more than contenders differ."""
        ours, theirs = self.values(name, contender, metric), self.values(name, base, metric)
        return statistics.median(a / b for a, b in zip(ours, theirs, strict=False))

    def advantage(self, name: str, contender: str, base: str, metric: str = "rate") -> float:
        """How many times better than `base`: above 1 is a win, whichever way the metric runs."""
        ratio = self.ratio(name, contender, base, metric)
        return 1 / ratio if METRICS[metric].lower_is_better else ratio


def format_number(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.2f}M"
    if value >= 1e4:
        return f"{value / 1e3:.1f}k"
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
