"""The report as users run it: in a new process, outside the checkout."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = """
import adversarium as adv
from helper import network

@adv.register.membership("top")
def top(logits, y):
    '''<b>The top logit.</b>'''
    return logits.max(1)

def build():
    return network.train()
"""


def run(folder, *arguments, module="adversarium", **options):
    return subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=folder,
        capture_output=True,
        text=True,
        **options,
    )


def report(folder, *arguments, **options):
    done = run(folder, "report", *arguments, **options)
    assert done.returncode == 0, done.stderr
    content = json.loads((folder / "report/report.json").read_text(), parse_constant=pytest.fail)
    return content, (folder / "report/report.html").read_text()


def test_the_default_report_from_a_built_wheel(tmp_path, monkeypatch):
    built = run(ROOT, "--no-isolation", "--outdir", tmp_path, module="build")
    assert built.returncode == 0, built.stderr
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 50e6
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert len(list((tmp_path / "site/adversarium/notebooks").iterdir())) == len(
        list(ROOT.glob("notebooks/*.ipynb"))
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    # A kernel of the user's that is also called python3 must not be picked.
    (tmp_path / "kernels/python3").mkdir(parents=True)
    (tmp_path / "kernels/python3/kernel.json").write_text(
        '{"argv": ["false"], "display_name": "x", "language": "python"}'
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))

    content, html = report(tmp_path, "-p", "size", 300, "-p", "eps", "4/255")
    assert sorted(path.name for path in (tmp_path / "report").iterdir()) == [
        "report.html",
        "report.ipynb",
        "report.json",
    ]
    assert (content["membership"]["verdict"], content["membership"]["n_references"]) == ("leak", 16)
    assert content["robustness"]["threat"]["eps"] == 4 / 255
    assert "random 300 of the 5,000 members" in html
    assert html.index("Findings") < html.index("<img") < html.index("Versions")
    assert html.count('src="data:image/png') == 5
    assert not re.search(r"<script|<link|https?://|<pre|import ", re.sub('base64,[^"]*', "", html))


def test_a_script_with_a_sibling_an_own_attack_and_attributes(tmp_path, members, others, leak):
    (tmp_path / "my {model}").mkdir()
    (tmp_path / "my {model}/helper.py").write_text(
        "import adversarium\nnetwork = adversarium.zoo.load('fashion-cnn').model"
    )
    (tmp_path / "my {model}/model.py").write_text(SCRIPT)
    for name, data in (("a", members), ("b", others)):
        np.savez(tmp_path / name, x=data.x, y=data.y, site=["<script>", "north"] * 300)
    files = "--model", "my {model}/model.py:build", "--members", "a.npz", "--non-members", "b.npz"
    content, html = report(
        tmp_path, *files, "-p", "attacks", "loss, top, fgsm", "-p", "slice_by", "site"
    )
    assert content["membership"]["attacks"] == ["loss", "top"]
    assert content["membership"]["table"][0]["auc"] == pytest.approx(
        leak.select("loss", "all").auc.item()
    )
    assert "those were assumed" in html
    assert "site=&lt;script&gt;" in html
    assert not re.search("<script|<b>", html)


def test_a_keras_file_that_takes_bytes(tmp_path, keras, fooled):
    import adversarium as adv

    network = adv.zoo.load("fashion-cnn", "tensorflow").model
    layers = [
        keras.Input((28, 28, 1)),
        keras.layers.Rescaling(1 / 255),
        network,
        keras.layers.Softmax(),
    ]
    keras.Sequential(layers).save(tmp_path / "m.keras")
    for name, load in (("a", adv.zoo.members), ("b", adv.zoo.non_members)):
        data = load("fashion-cnn", "tensorflow")[:80]
        np.savez(tmp_path / name, x=(255 * data.x).round().astype(np.uint8), y=data.y)
    files = "--model", "m.keras", "--members", "a.npz", "--non-members", "b.npz"
    content, _ = report(
        tmp_path, *files, "-p", "bounds", "0,255", "-p", "eps", 8, "-p", "attacks", "fgsm"
    )
    assert content["robustness"]["robust_accuracy"] == pytest.approx(
        fooled.select("fgsm", "all").robust_accuracy.item(), abs=0.02
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-p", "epsilon", 1), "Did you mean 'eps'"),
        (("-p", "eps", 8), "did you mean 8/255"),
        (("-p", "eps"), "-p NAME VALUE"),
        (("--model", "gone.keras"), "no file gone.keras"),
        (("--out", "report/report.html/inner"), "Can't write"),
    ],
)
def test_bad_input_exits_2_and_leaves_the_old_report(tmp_path, arguments, message):
    (tmp_path / "report").mkdir()
    (tmp_path / "report/report.html").write_text("old")
    done = run(tmp_path, "report", *arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert message in done.stderr
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["old"]


def test_plain_papermill_runs_on_tensorflow_and_refuses_a_misspelling(tmp_path):
    source = ROOT / "notebooks/report.ipynb", "out.ipynb"
    done = run(
        tmp_path,
        *source,
        "-p",
        "size",
        20,
        "-p",
        "framework",
        "tensorflow",
        "-p",
        "norm",
        2,
        "-p",
        "eps",
        "1/2",
        module="papermill",
    )
    assert done.returncode == 0, done.stderr
    assert "L2 norm, eps 0.5" in (tmp_path / "out.ipynb").read_text()
    assert (
        "Did you mean 'seed'" in run(tmp_path, *source, "-p", "sed", 1, module="papermill").stderr
    )


def test_lab_copies_the_course_and_keeps_a_learners_work(tmp_path):
    (tmp_path / "course").mkdir()
    (tmp_path / "course/report.ipynb").write_text("mine")
    assert "kept 1" in run(tmp_path, "lab", "--student", "--no-launch").stdout
    assert (tmp_path / "course/report.ipynb").read_text() == "mine"
    lesson = next(tmp_path.glob("course/01*")).read_text()
    assert "def rule_advantage" in lesson
    assert "def solution" not in lesson


def test_list(tmp_path):
    listed = run(tmp_path, "list").stdout
    assert all(f"  {name} " in listed for name in ("rmia", "pgd", "fashion-cnn", "cifar10"))
