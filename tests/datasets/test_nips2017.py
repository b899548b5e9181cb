import numpy as np
import pytest
from PIL import Image

import adversarium as adv

TABLE = "ImageId,TrueLabel,TargetClass,Author\n1e3,1,1000,Zoë\n007,306,2,b\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("RGB", (9, 9), (255, 0, 51)).save(tmp_path / "images/1e3.png")
    Image.new("L", (5, 7), 102).save(tmp_path / "images/007.png")
    return tmp_path


@pytest.mark.parametrize(
    "content", [TABLE.encode(), TABLE.encode("utf-8-sig"), TABLE.replace(",", ";").encode("cp1252")]
)
def test_labels_count_from_zero_and_images_are_resized(folder, content):
    (folder / "images.csv").write_bytes(content)
    data = adv.datasets.read_nips2017(folder, side=4)
    assert (data.x.shape, data.y.tolist()) == ((2, 3, 4, 4), [0, 305])
    assert data.attributes.target_class.tolist() == [999, 1]
    np.testing.assert_allclose(data.x[:, :, 0, 0], [[1, 0, 0.2], [0.4] * 3])
    assert adv.datasets.read_nips2017(folder, size=1, channels_first=False).x.shape == (
        1,
        224,
        224,
        3,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Can't read"),
        ("ImageId,TrueLabel\n", "a row for each image"),
        ("ImageId,TrueLabel\n007,0\n", "TrueLabel is '0' in row 1"),
        ("ImageId,TrueLabel\n008,1\n", "008.png"),
        ("ImageId,TrueLabel\n../007,1\n", "is a path"),
    ],
)
def test_bad_tables(folder, text, message):
    (folder / "images.csv").write_text(text)
    with pytest.raises(adv.InputError, match=message):
        adv.datasets.read_nips2017(folder)
