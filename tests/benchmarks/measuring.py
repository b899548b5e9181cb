"""Timing a call, and a command's peak memory."""

import contextlib
import subprocess
import time

import psutil


def timed(call):
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def fastest(calls, rounds=3):
    """Each call's best time and its value. Rounds interleave, so that noise hits all alike."""
    runs = [{name: timed(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: min((run[name] for run in runs), key=lambda pair: pair[0]) for name in calls}


def footprint(command, **options):
    """Seconds, and the peak resident gigabytes of a command with all its children.

    Pages that they share count once, as they do against a container's limit.
    """
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                uses = [each.memory_full_info() for each in family]
                shared = max(each.rss - each.uss for each in uses)
                peak = max(peak, shared + sum(each.uss for each in uses))
            time.sleep(0.25)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 1e9


def against(met, target):
    return f"[{'meets' if met else 'MISSES'} {target}]"
