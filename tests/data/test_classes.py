import numpy as np
import pytest

from rsweep.data import Classes, imagenet_classes
from rsweep.errors import DataError
from tests.data.making import column, noise, pictures, resolved

PETS = Classes(3, ("dog", "guinea pig", "cat"))


def labelled(labels, classes, **keys):
    return column(resolved((noise(len(labels), 5, 5), labels), classes, **keys), "label")


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        ([2.0, 0.0], PETS, [2, 0]),
        (["Cat", "guinea_pig"], PETS, [2, 1]),
        (np.eye(3)[[2, 0]], PETS, [2, 0]),
        ([True, False], Classes(1), [1, 0]),
        ([1, -1], Classes(2), [1, 0]),
        (["active", "decoy"], Classes(2), [1, 0]),
        (["active", "decoy"], Classes(2, ("active", "inactive")), [0, 1]),
        (["positive", "negative"], Classes(2, ("LABEL_0", "LABEL_1")), [1, 0]),
        ([7, 3], Classes(2, ("3", "7")), [1, 0]),
        (["n01443537", "n15075141"], Classes(1000), [1, 999]),
    ],
)
def test_labels_resolve_where_that_is_certain(labels, classes, expected):
    assert labelled(labels, classes) == expected


@pytest.mark.parametrize(
    ("labels", "classes", "message"),
    [
        ([1, 2, 3], PETS, r"samples 2\).*first_label: 1"),
        ([0, -1, 2], PETS, r"-1 \(samples 1\)"),
        (["cat", "dgo"], PETS, r'samples 1\). Did you mean "dog"'),
        (["a", "b"], Classes(3), r"model\.class_names"),
        (["Cat", "cat", "dog"], Classes(3), r"model\.class_names"),
        (["crane", "tench"], Classes(1000), "crane"),
        (["n01443537"], Classes(1000, tuple(f"c{n}" for n in range(1000))), "n01443537"),
        ([0.5, 1.0], PETS, "0.5"),
        ([[1, 1, 0], [0, 0, 1]], PETS, "one class: 0"),
    ],
)
def test_doubtful_labels_are_refused_whatever_the_limit(labels, classes, message):
    with pytest.raises(DataError, match=message):
        labelled(labels, classes, limit=1)


def test_first_label_shifts_on_request():
    assert labelled([1, 3], PETS, first_label=1) == [0, 2]


def test_a_model_without_names_gets_the_order_of_image_folder_and_a_warning(tmp_path, caplog):
    from torchvision.datasets import ImageFolder

    pictures(tmp_path, "b/1.png", "Zebra/1.png", "a b/1.png", "a/1.png")
    dataset = resolved(tmp_path, Classes(4), limit=2)
    expected = ImageFolder(tmp_path).class_to_idx
    assert column(dataset, "label") == [
        expected[name.partition("/")[0]] for name in column(dataset, "sample_id")
    ]
    assert "ImageFolder" in caplog.text


def test_wordnet_folders_are_a_subset_of_imagenet(shared):
    for classes in (Classes(1000), Classes(1000, imagenet_classes().names)):
        assert column(resolved(shared / "imagenet200", classes), "label") == list(range(0, 1000, 5))


def test_splits_and_loose_files_are_not_taken_for_classes(tmp_path):
    with pytest.raises(DataError, match="splits"):
        resolved(pictures(tmp_path / "a", "train/x/1.png", "test/x/1.png"), Classes(2))
    with pytest.raises(DataError, match=r"2\.png"):
        resolved(pictures(tmp_path / "b", "x/1.png", "2.png"), Classes(2))


def test_resolving_for_a_second_model_starts_from_the_source(tmp_path):
    from rsweep.data import resolve_labels
    from rsweep.spec.types import DataSpec

    first = resolved(pictures(tmp_path, "cat/1.png", "dog/1.png"), PETS)
    second = resolve_labels(first, DataSpec(source=tmp_path), Classes(2, ("cat", "dog")), "classification")
    assert (column(first, "label"), column(second, "label")) == ([2, 0], [0, 1])


def test_a_generated_answer_stays_as_it_was_written(tmp_path):
    (tmp_path / "t.csv").write_text("prompt,label\na,1.50\nb,2\n")
    assert column(resolved(tmp_path / "t.csv", task="generation"), "label") == ["1.50", "2"]


def test_ranking_never_takes_the_decoys_for_the_actives():
    assert labelled(["decoy", "active"], Classes(), task="ranking") == [0, 1]
    with pytest.raises(DataError, match="actives"):
        labelled(["decoy", "active"], Classes(2, ("active", "decoy")), task="ranking")
