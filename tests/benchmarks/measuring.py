"""Timing a call, and a command's peak memory."""

import contextlib
import subprocess
import time
from unittest import mock

import psutil
import torch

from adversarium.core.bound_model import BoundModel, bind
from adversarium.core.optimize import optimized


def timed(call):
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def fastest(calls, rounds=3):
    """Each call's best time and its value. Rounds interleave, so that noise hits all alike."""
    runs = [{name: timed(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: min((run[name] for run in runs), key=lambda pair: pair[0]) for name in calls}


class Passes:
    """Counts the records that go forward and backward through a model."""

    def __init__(self):
        self.forward = self.backward = 0

    @property
    def total(self):
        return self.forward + self.backward

    def note(self, logits):
        self.forward += len(logits)
        if logits.requires_grad:
            logits.register_hook(self._note_backward)
        return logits

    def _note_backward(self, gradient):
        self.backward += len(gradient)

    def of_peer(self, network):
        """The network, counted."""
        network.register_forward_hook(lambda _layer, _inputs, logits: self.note(logits))
        return network

    def of_ours(self):
        """A block within which the passes of our attacks and their verification are counted."""
        forward = BoundModel.forward
        return mock.patch.object(BoundModel, "forward", lambda *given: self.note(forward(*given)))


def model_alone(model, data, passes, batch_sizes=(16, 64, 256)):
    """The seconds that our tuned copy needs for these passes, at the fastest of the batch sizes.

    Nothing that makes as many passes can be faster, so it is the limit of any speed-up.
    """
    fast, x = optimized(bind(model, records=data), data.x, 100), torch.tensor(data.x)

    def seconds_each(size, with_gradient):
        batch = x[torch.arange(size) % len(x)].to(fast.device).requires_grad_(with_gradient)

        def work():
            for _ in range(max(2, 512 // size)):
                logits = fast.forward(batch)
                answer = torch.autograd.grad(logits.sum(), batch)[0] if with_gradient else logits
            answer.cpu()
            return size * max(2, 512 // size)

        seconds, count = fastest({size: work}, rounds=5)[size]
        return seconds / count

    one_way, both_ways = (
        min(seconds_each(size, with_gradient) for size in batch_sizes)
        for with_gradient in (False, True)
    )
    return (passes.forward - passes.backward) * one_way + passes.backward * both_ways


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
