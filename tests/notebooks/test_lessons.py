"""Each lesson runs through papermill, and a last cell drives its widgets and checks its claims."""

from pathlib import Path

import nbformat
import papermill
import pytest

from adversarium.course import notebooks_folder
from adversarium.datasets import cifar
from adversarium.report.kernel import OwnKernel

LESSONS = {path.name[:2]: path for path in sorted(notebooks_folder().glob("[0-9]*.ipynb"))}
SIZES = {"01": 1000, "02": 200, "03": 2000, "04": 2000, "05": 100, "08": 12}
CLAIMS = {
    "01": """
        assert leak.select("rule", "all").verdict.item() == "leak"
        assert set(leak.select("rule", "correctness").verdict) == {"not applicable"}
        worst = leak.select("rule", "class").nlargest(1, "advantage")
        assert worst.slice.item() in ("class=2", "class=4", "class=6")
        assert sum(sham.verdict == "leak" for sham in shams) <= 1
        assert abs(classes.advantage.mean()) < 0.06
        assert classes.advantage_naive.mean() > leak.select("loss", "all").advantage.item()
    """,
    "02": """
        assert leaks["pytorch"].table.verdict.equals(leaks["tensorflow"].table.verdict)
        assert np.allclose(*(each.table.advantage for each in leaks.values()), equal_nan=True)
        assert guess[member].mean() > 0.9 > 0.6 > overall["balanced_accuracy"]
        assert believable < 0.012
    """,
    "03": """
        found = leak.tpr_at(0.01).set_index("attack")
        assert found.tpr_low["rmia"] > found.tpr_high["loss"] and found.tpr_low["loss"] < 0.01
        assert min(found.tpr["lira"], found.tpr["rmia"]) > found.tpr.drop(["lira", "rmia"]).max()
        assert audit_with(2).tpr_at(0.01).set_index("attack").tpr["rmia"] > 2 * found.tpr["loss"]
        assert blind.table.advantage_naive[1] >= blind.table.advantage_naive[0] > 0
        hard = gain.argmax()
        assert log_odds[inside[:, hard], hard].min() > log_odds[~inside[:, hard], hard].max()
        bands = risks.groupby(band)[["risk", "member"]].mean()
        assert (bands.risk - bands.member).abs().max() < 0.1
        assert risks.risk.between(0.35, 0.65).mean() > 0.5
    """,
    "04": """
        auc = {name: leak.select("rmia", "all").auc.item() for name, leak in leaks.items()}
        assert auc.pop("no defence") > max(auc.values()) + 0.05
        assert auc["early stopping"] > leaks["early stopping"].select("loss", "all").auc.item()
        assert max(auc[name] for name in private_models) < 0.54
        exact, hiding = advantages.values()
        assert hiding["loss"] > exact["loss"] / 2 and abs(hiding["rule"] - exact["rule"]) < 0.01
        assert "tie" in hidden.tpr_at(0.01).reason.iloc[1]
        assert spent <= 3 and bounds["no defence"].lower > 1
        assert all(bounds[name].lower < promise for name, promise in promised.items())
    """,
    "08": """
        median = by_labels.select(slices="all").set_index("attack").median_distance
        assert max(median["cgba"], median["hop_skip_jump"]) < median["boundary"]
        assert 0 < by_scores.table.n_fooled[0] <= white_box.n_fooled
        assert by_labels.records.queries.max() == 500
    """,
    "05": """
        assert attacked == exact and abs(clean_accuracy - noisy_accuracy) < 0.05
        by_attack = fooled.select(slices="all").set_index("attack").robust_accuracy
        assert by_attack["pgd"] < by_attack["fgsm"] < noisy_accuracy - 0.2
        trouser, shirt = fooled.select("pgd", ["class=1", "class=6"]).robust_accuracy
        assert trouser > shirt
    """,
}
DRIVE = f"""
import sys, textwrap
sys.path.append({str(Path(__file__).parents[1])!r})
from driving import Panel, drive
panels = {{id(each): each for each in list(globals().values()) if isinstance(each, Panel)}}
assert panels
for panel in panels.values():
    drive(panel, globals())
"""


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


@pytest.mark.parametrize(
    ("number", "framework"),
    [
        (number, framework)
        for number in LESSONS
        for framework in ("pytorch", "tensorflow")
        if (number, framework) != ("02", "tensorflow")
    ],
)
def test_a_lesson_runs_and_its_claims_hold(number, framework, tmp_path):
    notebook = nbformat.read(LESSONS[number], 4)
    notebook.cells.append(
        nbformat.v4.new_code_cell(f"{DRIVE}exec(textwrap.dedent({CLAIMS[number]!r}))")
    )
    parameters = {"size": SIZES[number], "framework": framework}
    if number == "02":  # it covers both frameworks itself
        parameters = {
            "size": SIZES[number],
            "dataset": "cifar10" if cifar.local_copy() else "fashion-small",
        }
    ran = papermill.execute_notebook(
        notebook,
        None,
        parameters,
        kernel_manager_class=OwnKernel,
        progress_bar=False,
        cwd=tmp_path,
        execution_timeout=600,
    )

    def feedback(tag):
        return [
            cell.outputs[-1].data["text/plain"]
            for cell in tagged(ran, tag)
            if cell.cell_type == "code"
        ]

    assert all("Not solved yet" in text for text in feedback("exercise"))
    assert feedback("solution") == ["✓ Correct."] * len(feedback("exercise"))
    outputs = [output for cell in ran.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 3
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


@pytest.mark.parametrize(
    "path", sorted(notebooks_folder().glob("*.ipynb")), ids=lambda path: path.name[:6]
)
def test_a_notebook_is_stored_clean_and_has_its_parts(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert len(tagged(notebook, "parameters")) == len(tagged(notebook, "install")) == 1
    if path in LESSONS.values():
        text = "\n".join(cell.source for cell in notebook.cells)
        for part in (
            "minutes, you will",
            "## The threat model",
            "Predict first",
            "## What this does not prove",
            "## References",
        ):
            assert part in text
        assert text.count("<summary>Hint") == len(tagged(notebook, "exercise")) >= 2
