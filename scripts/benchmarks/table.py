"""The Markdown table of results, and the machine that they are from."""

import os
import platform
import subprocess
from dataclasses import dataclass

import psutil

from harness.process.sandbox import unavailable

HEADER = "| Work | Measured | Baseline | Baseline's figure | Ratio | Target | Result |\n" + "|---" * 7 + "|"


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str
    note: str = ""

    def __str__(self) -> str:
        number = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"{number} {self.unit}" + (f" ({self.note})" if self.note else "")


@dataclass(frozen=True)
class Row:
    work: str
    measured: Figure
    against: str
    baseline: Figure
    target: float | tuple[str, bool] | None = None
    """The highest ratio that meets it; or its wording, and whether it is met. None only compares."""

    def markdown(self, *, judged: bool) -> str:
        ratio = self.measured.value / self.baseline.value
        match self.target:
            case None:
                wording, result = "", ""
            case (wording, met):
                result = "met" if met else "**missed**"
            case limit:
                wording, result = f"at most {limit:g}", "met" if ratio <= limit else "**missed**"
        result = result if judged or not result else "not judged"
        cells = (self.work, self.measured, self.against, self.baseline, f"{ratio:.2f}", wording, result)
        return "| " + " | ".join(map(str, cells)) + " |"


def machine() -> str:
    git = subprocess.run(["git", "--version"], capture_output=True, text=True, check=True).stdout.split()[2]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    sandbox = (
        f"No sandbox: {why}" if (why := unavailable()) else "The sandbox is on unless a row says otherwise"
    )
    return (
        f"{platform.system()} {platform.machine()}, {cores} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, Python {platform.python_version()}, git {git}, "
        f"load {os.getloadavg()[0]:.1f} at the start. {sandbox}."
    )
