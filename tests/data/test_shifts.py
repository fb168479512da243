import numpy as np
import pytest

from rsweep.data import Classes, index_shift
from rsweep.errors import DataError
from rsweep.spec.types import DataSpec
from tests.data.making import column, index, load, noise, pictures, resolved

NAMES = [f"{kind}/{kind}{n}" for kind in ("cat", "dog") for n in range(3)]


def shift(source, level, clean, **keys):
    return index_shift(DataSpec(source=source, **keys), level, clean, 0)


def test_five_severities_in_one_array_are_cut_by_level(tmp_path):
    images, labels = noise(30, 5, 5), np.arange(6) % 3
    np.save(tmp_path / "fog.npy", images)
    np.save(tmp_path / "labels.npy", np.tile(labels, 5))
    clean = index((noise(6, 5, 5, seed=1), labels), limit=4)
    shifted, paired = shift(tmp_path / "fog.npy", 3.0, clean, labels={"source": tmp_path / "labels.npy"})
    assert paired and shifted.index["sample_id", "label"].equals(clean.index["sample_id", "label"])
    assert np.array_equal(load(shifted).inputs[:, 0], images[12:18][column(clean, "_row")])
    with pytest.raises(DataError, match="1 to 5"):
        shift(tmp_path / "fog.npy", 6.0, clean)


def test_folders_pair_whatever_the_extension_and_a_missing_copy_is_a_failure(tmp_path):
    clean = resolved(
        pictures(tmp_path / "clean", *(f"{name}.png" for name in NAMES)), Classes(2, ("dog", "cat"))
    )
    pictures(tmp_path / "fog" / "3", *(f"{name}.JPEG" for name in NAMES[1:]))
    shifted, paired = shift(f"{tmp_path}/fog/{{level}}", 3.0, clean)
    loaded = load(shifted)
    assert paired and shifted.index["sample_id", "label"].equals(clean.index["sample_id", "label"])
    assert (list(loaded.unreadable), loaded.inputs[:, 0, 0, 0].tolist()) == ([0], [0, 1, 2, 3, 4])


def test_a_disagreeing_label_is_an_error():
    with pytest.raises(DataError, match=r"2 \(1 when clean, 0 here\)"):
        shift((noise(3, 5, 5), [0, 1, 0]), None, index((noise(3, 5, 5), [0, 1, 1])))


def test_a_set_without_shared_ids_is_unpaired_under_the_same_limit(tmp_path):
    clean = index(pictures(tmp_path / "day", *(f"{name}.png" for name in NAMES)), limit=2)
    shifted, paired = shift(pictures(tmp_path / "night", *(f"{name}n.png" for name in NAMES)), None, clean)
    assert (paired, shifted.index.height, shifted.total) == (False, 2, 6)
    assert not shift((noise(4, 5, 5), [0, 1, 0, 1]), None, index((noise(3, 5, 5), [0, 1, 0])))[1]


def test_a_copy_that_lacks_much_is_refused(tmp_path):
    clean = index(pictures(tmp_path / "day", *(f"{name}.png" for name in NAMES)))
    with pytest.raises(DataError, match="lacks 4 of the 6"):
        shift(pictures(tmp_path / "night", *(f"{name}.png" for name in NAMES[:2])), None, clean)
