import numpy as np
import pytest
from toys import uniform

import adversarium as adv

X, Y = uniform(6, 3), np.arange(6) % 2


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": X, "y": Y},
        {"X": X.astype(">f8"), "y": np.eye(2)[Y]},
        {"x": np.asfortranarray(X), "Y": Y[:, None]},
    ],
)
def test_npz_with_attributes_and_class_names(tmp_path, arrays):
    np.savez_compressed(
        tmp_path / "d.npz", **arrays, site=list("aabbcc"), class_names=["no", "yes"], note=1
    )
    data = adv.datasets.read(tmp_path / "d.npz")
    assert (data.x == X).all()
    assert (data.y.tolist(), data.class_names) == (Y.tolist(), ["no", "yes"])
    assert data.attributes.to_dict("list") == {"site": list("aabbcc")}


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "no file"),
        (lambda path: path.write_text("x,y"), "not an .npz"),
        (lambda path: np.savez(path, X, Y), r"no array 'x', only \['arr_0', 'arr_1'\]"),
        (lambda path: np.savez(path, x=X, y=Y.astype(object)), "astype"),
        (lambda path: np.savez(path, x=X, y=Y[1:]), r"d\.npz: x has 6 records"),
        (
            lambda path: np.savez(path, x=X, y=Y) or path.write_bytes(path.read_bytes()[:-30]),
            "cut short",
        ),
        (
            lambda path: (
                np.savez(path, x=X, y=Y)
                or path.write_bytes(path.read_bytes().replace(X.tobytes(), bytes(72)))
            ),
            "Save it again",
        ),
    ],
)
def test_bad_files(tmp_path, write, message):
    write(tmp_path / "d.npz")
    with pytest.raises(adv.InputError, match=message):
        adv.datasets.read(tmp_path / "d.npz")
