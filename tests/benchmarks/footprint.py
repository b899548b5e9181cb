"""What a learner waits for."""

import functools
import statistics
import sys
import tempfile

from measuring import against, footprint, timed

import adversarium as adv
from adversarium.course.notebooks import lessons
from adversarium.datasets import cifar


def widgets():
    """the median redraw after a change of slices, on 5,000 + 5,000 records."""
    name = "fashion-cnn"
    leak = adv.membership.audit(
        adv.zoo.load(name),
        adv.zoo.members(name),
        adv.zoo.non_members(name),
        slicing=adv.Slicing(True, True),
    )
    times = []
    for _ in range(5):  # a new widget each time, since one keeps the views that it has drawn
        box = adv.widgets.explore(leak).controls["by_correctness"]
        times.append(timed(functools.partial(setattr, box, "value", not box.value))[0])
    seconds = statistics.median(times)
    print(f"{seconds:.2f} s", against(seconds <= 0.33, "about 0.3 s"))


def notebooks():
    """default parameters; time from a cold start, and the peak memory of all processes together."""
    commands = {"adversarium report": ["adversarium", "report"]}
    for path in lessons().values():
        if not path.name.startswith("02") or cifar.local_copy():
            commands[f"lesson {path.name[:2]}"] = ["papermill", str(path), "out.ipynb"]
    for name, command in commands.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds, gigabytes = footprint([sys.executable, "-m", *command], cwd=folder)
        limit = 2 if name == "lesson 02" else 1.5
        print(
            f"{name:<20} {seconds:3.0f} s, {gigabytes:.2f} GB",
            against(seconds <= 90 and gigabytes <= limit, f"90 s and {limit} GB"),
        )


def thorough():
    """the default report at the effort thorough, from a cold start."""
    command = [sys.executable, "-m", "adversarium", "report", "--effort", "thorough"]
    with tempfile.TemporaryDirectory() as folder:
        seconds, gigabytes = footprint(command, cwd=folder)
    print(f"{seconds:.0f} s, {gigabytes:.2f} GB")


if __name__ == "__main__":  # in an environment without the benchmarks' peers
    notebooks()
