"""One attack against one model, and the judging of each image."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from adversarium.challenge import layout, pixels
from adversarium.challenge.net.ledger import new_token
from adversarium.challenge.net.served import Served
from adversarium.challenge.net.server import LOOPBACK, model_server
from adversarium.challenge.rules import TARGETED
from adversarium.challenge.running.defender import Defender, defending
from adversarium.challenge.running.processes import POLL_SECONDS, EntryError, Venue
from adversarium.challenge.submissions import Entry
from adversarium.core.errors import InputError

FOOLED, ALREADY_WRONG, MODEL_FAILED = "fooled", "already wrong", "model failed"
MISSING, INVALID, NOT_ADVERSARIAL = "missing", "invalid", "not adversarial"
OVER_BUDGET, ATTACK_FAILED = "over budget", "attack failed"
_ASKS = 3  # examples lie on the boundary, where a random model soon contradicts itself


@dataclass
class Result:
    """One image's fate in a match."""

    status: str
    distance: float
    queries: int = 0
    prediction: int | None = None
    example: np.ndarray | None = None
    detail: str = ""


@dataclass
class Match:
    """`failed` is "model", "attack" or "", and `output` the end of what the attack printed."""

    results: list[Result] = field(default_factory=list)
    failed: str = ""
    kind: str = ""
    reason: str = ""
    seconds: float = 0.0
    output: str = ""


def play(venue: Venue, model: Entry, attack: Entry) -> Match:
    match = Match()
    try:
        with defending(venue, model) as defender, venue.scratch() as scratch:
            defender.check_shape()
            clean = defender.one_by_one(venue.images.x)
            usage = _run_attack(venue, attack, defender, Path(scratch), match)
            defender.watch()
            goals = venue.images.goals(attack.track)
            for number, name in enumerate(venue.images.names):
                judge = _Judge(defender, venue.images.x[number], goals[number], attack.track)
                over, path = usage["refused"][number] > 0, Path(scratch, "out", name)
                forfeit = ATTACK_FAILED if match.failed else OVER_BUDGET if over else None
                match.results.append(judge.verdict(clean[number], path, forfeit))
                match.results[-1].queries = int(usage["queries"][number])
    except EntryError as error:
        results = [Result(MODEL_FAILED, 0.0) for _ in venue.images.x]
        return Match(results, "model", error.kind, str(error))
    return match


def _run_attack(
    venue: Venue, attack: Entry, defender: Defender, scratch: Path, match: Match
) -> pd.DataFrame:
    """The attack talks to the judge's own server, which counts and passes its queries on."""
    images, rules, token = venue.images, venue.rules, new_token()
    layout.write_folder(scratch / "in", images.names, images.x, images.goals(attack.track))
    (scratch / "out").mkdir()
    served = Served(defender.card.model_copy(update={"name": "model"}), defender.label)
    budgets = {"teams": {"attack": token}, "queries": rules.queries, "images": images.names}
    with model_server(served, port=0, secret=new_token(), **budgets) as server:  # type: ignore[arg-type]
        environment = {
            "MODEL_SERVER": LOOPBACK,
            "MODEL_PORT": server.url.rpartition(":")[2],
            "MODEL_TOKEN": token,
            "INPUT_YML_PATH": str(scratch / "in" / layout.LABELS),
            "INPUT_IMG_PATH": str(scratch / "in"),
            "OUTPUT_ADVERSARIAL_PATH": str(scratch / "out"),
            "CHALLENGE_TRACK": attack.track,
        }
        allowed = rules.grace_seconds + rules.attack_seconds * len(images.x)
        with venue.running(attack, environment) as process:
            start, finished = time.monotonic() - defender.seconds, False
            while not finished:
                time.sleep(POLL_SECONDS)
                defender.watch()
                match.seconds = time.monotonic() - defender.seconds - start
                try:
                    finished = process.finished()
                    if not finished and match.seconds > allowed:
                        raise EntryError("time", f"took longer than {allowed:g} s")
                except EntryError as error:
                    match.failed, match.kind, match.reason = "attack", error.kind, str(error)
                    finished = True
            match.output = process.output()
    return server.usage()


@dataclass(frozen=True)
class _Judge:
    defender: Defender
    image: np.ndarray
    goal: int
    track: str

    def verdict(self, clean: int, path: Path, forfeit: str | None) -> Result:
        worst = pixels.worst_case(self.image)
        if self._meets_goal(clean):
            return Result(ALREADY_WRONG, 0.0, prediction=int(clean), detail=forfeit or "")
        if forfeit or not path.exists():
            return Result(forfeit or MISSING, worst)
        try:
            example = layout.read_image(path, self.image.shape)
        except InputError as error:
            return Result(INVALID, worst, detail=str(error).replace(str(path), path.name))
        label, *again = self.defender.one_by_one(np.stack([example] * _ASKS)).tolist()
        if set(again) != {label}:
            raise EntryError("rules", "gave different answers to the same image")
        if not self._meets_goal(label):
            return Result(NOT_ADVERSARIAL, worst, prediction=label)
        return Result(FOOLED, pixels.distance(example, self.image), 0, label, example)

    def _meets_goal(self, label: int) -> bool:
        return bool(label == self.goal) == (self.track == TARGETED)
