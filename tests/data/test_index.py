import gzip
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from rsweep import storage
from rsweep.data import Classes, add_slice_columns, cache, guess_task, read_values
from rsweep.errors import DataError
from tests.data.making import column, index, load, noise, pictures, png, resolved


def test_the_order_depends_on_seed_and_id_only_and_a_limit_is_its_prefix():
    ids = index(noise(50, 5, 5), seed=7).index["sample_id"].to_list()
    assert ids == sorted(map(str, range(50)), key=lambda name: hashlib.blake2s(f"7:{name}".encode()).digest())
    limited = index(noise(50, 5, 5, seed=1), seed=7, limit=9)
    assert (limited.index["sample_id"].to_list(), limited.total) == (ids[:9], 50)


def test_digests_follow_content_and_are_not_computed_twice(tmp_path, monkeypatch):
    here, there = (pictures(tmp_path / name, "a.png", "b.png") for name in ("here", "there"))
    before = column(index(here), "_digest")
    assert before == column(index(there), "_digest")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "read", None)
        assert column(index(here), "_digest") == before
    old = (here / "a.png").stat()
    (here / "a.png").write_bytes(png(0)[:-1] + b"x")
    os.utime(here / "a.png", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert [a == b for a, b in zip(column(index(here), "_digest"), before, strict=True)] == [False, True]


def test_a_file_is_unpacked_once_however_many_ask(tmp_path):
    source, calls = str(pictures(tmp_path, "a") / "a"), []
    with ThreadPoolExecutor(4) as pool:
        paths = set(
            pool.map(lambda _: cache.unpacked(source, "", lambda f: calls.append(f.write(b"x"))), range(8))
        )
    assert (len(paths), calls) == (1, [1])


def test_the_data_room_imports_no_torch():
    code = (
        "import sys, rsweep.data as d; d.imagenet_classes(); assert not {'torch', 'timm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "cell",
    [
        png,
        lambda n: {"bytes": png(n), "path": f"{n}.png"},
        lambda n: {"bytes": None, "path": f"{n}.png"},
        lambda n: f"{n}.png",
    ],
)
def test_parquet_holds_images_as_bytes_structs_or_paths(tmp_path, cell):
    pictures(tmp_path, *(f"{n}.png" for n in range(6)))
    names = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["dog", "cat"]}}}})}
    for part in (0, 1):
        table = pa.table(
            {"image": [cell(n + 3 * part) for n in range(3)], "label": [0, 1, 1]}, metadata=names
        )
        pq.write_table(table, tmp_path / f"part-{part}.parquet", row_group_size=2)
    dataset = resolved(tmp_path, Classes(2, ("cat", "dog")), input="image")
    assert load(dataset).inputs[:, 0, 0, 0].tolist() == list(range(6))
    assert column(dataset, "label") == [1, 0, 0] * 2
    assert load(index(tmp_path / "part-1.parquet")).inputs[:, 0, 0, 0].tolist() == [3, 4, 5]


def test_several_inputs_lose_a_bad_sample_together(tmp_path):
    pictures(tmp_path, "im/0.png", "im/1.png")
    rows = "photo,caption,age,label\nim/0.png,one,1,0\nim/9.png,two,2,1\nim/1.png,,3,0\nim\\1.png,four,4,1\n"
    (tmp_path / "t.csv").write_text(rows)
    inputs = {"image": "photo", "text": "caption", "row": ["age"]}
    dataset = index(tmp_path / "t.csv", input=inputs, modality={"text": "text"})
    loaded = load(dataset)
    assert list(loaded.unreadable) == [1, 2]
    assert loaded.inputs["image"][:, 0, 0, 0].tolist() == [0, 1]
    assert (loaded.inputs["text"], loaded.inputs["row"]["age"].to_list()) == (["one", "four"], [1, 4])
    assert dataset.reader.locations == (str(tmp_path / "im"),)


def test_the_profile_is_of_the_whole_table():
    frame = pl.DataFrame({"a": [1.0, 2.0, 6.0, None], "b": ["y", "x", "y", "z"], "label": [0.5, 1, 2, 3]})
    dataset = index(frame, modality="tabular", limit=1)
    assert dataset.profile["a"].spread == pytest.approx(np.std([1, 2, 6], ddof=1))
    assert (dataset.profile["b"].categories, guess_task(dataset)) == (("x", "y", "z"), "regression")


def test_a_modality_is_not_guessed():
    with pytest.raises(DataError, match=r"data\.modality"):
        index(["CAT", "TAG"])


def test_fasta_takes_labels_from_its_headers_or_from_a_table(tmp_path):
    fasta = b">a label=1 OS=Homo sapiens OX=9\r\nGGCC\r\nGGCA\r\n\r\n>b|label=0\r\nATATATAT\r\n"
    (tmp_path / "s.fa.gz").write_bytes(gzip.compress(fasta))
    dataset = index(tmp_path / "s.fa.gz")
    assert (dataset.modality, load(dataset).inputs) == ("dna", ["GGCCGGCA", "ATATATAT"])
    assert (column(dataset, "label"), column(dataset, "OS")) == ([1, 0], ["Homo sapiens", None])
    assert column(dataset, "gc_content") == ["80-89%", "00-09%"]
    (tmp_path / "l.csv").write_text("id,class\nb,7\na,8\n")
    assert column(index(tmp_path / "s.fa.gz", labels={"source": tmp_path / "l.csv"}), "label") == [8, 7]


@pytest.mark.parametrize("depth", [False, True])
def test_sdf_gives_smiles_or_mol_blocks_with_its_properties(tmp_path, depth):
    chem, geometry = pytest.importorskip("rdkit.Chem"), pytest.importorskip("rdkit.Chem.AllChem")
    smiles = ["C[C@H](N)C(=O)O", "OC1CCCCC1"]
    with chem.SDWriter(str(tmp_path / "m.sdf")) as writer:
        for n, molecule in enumerate(map(chem.MolFromSmiles, smiles)):
            if depth:
                geometry.EmbedMolecule(molecule, randomSeed=1)
            molecule.SetProp("_Name", f"m{n}")
            molecule.SetProp("pIC50", f"{n}.5")
            writer.write(molecule)
    with (tmp_path / "m.sdf").open("a") as file:
        file.write("bad\n\n\nnonsense\nM  END\n> <pIC50>\n3\n\n$$$$\n")
    dataset = index(tmp_path / "m.sdf", label="pic50")
    loaded = load(dataset)
    assert [chem.MolToSmiles(chem.MolFromMolBlock(one)) if depth else one for one in loaded.inputs] == smiles
    assert (list(loaded.unreadable), column(dataset, "label")) == ([2], [0.5, 1.5, 3])
    assert column(dataset, "scaffold") == ["acyclic", "C1CCCCC1", "invalid"]


@pytest.mark.parametrize(("ending", "modality"), [("pdb", "structure"), ("A3M", "alignment")])
def test_structures_and_alignments_are_read_as_text(tmp_path, ending, modality):
    (tmp_path / f"a.{ending}").write_text("one\ntwo\n")
    (tmp_path / "t.csv").write_text(f"file,label\na.{ending},1\n")
    for dataset in (index(tmp_path), index(tmp_path / "t.csv")):
        assert (dataset.modality, load(dataset).inputs) == (modality, ["one\ntwo\n"])


def test_length_bins_sort_hold_their_samples_and_ignore_the_limit():
    texts = ["a" * n for n in range(1, 300)]
    bins = column(index(texts, modality="text"), "length")
    assert bins == sorted(bins) and len(set(bins)) == 4
    assert all(int(name[:3]) <= len(text) <= int(name[4:]) for name, text in zip(bins, texts, strict=True))
    assert set(column(index(texts, modality="text", limit=5), "length")) <= set(bins)


def test_a_slice_is_found_in_another_letter_case():
    dataset = index(pl.DataFrame({"text": ["a", "b"], "Camera": ["x", "y"]}))
    assert column(add_slice_columns(dataset, {"camera", "and"}), "camera") == ["x", "y"]


def test_live_objects_give_the_same_samples():
    import torch

    images, labels = noise(5, 3, 6, 6), [0, 1, 2, 1, 0]
    tensors = torch.tensor(images).div(255).requires_grad_(), torch.tensor(labels)
    photos = [Image.fromarray(image.transpose(1, 2, 0)) for image in images]
    records = [{"image": photo, "label": label} for photo, label in zip(photos, labels, strict=True)]
    pairs = torch.utils.data.TensorDataset(*tensors)
    for source in [(images, labels), tensors, pairs, (photos, labels), records, {"x": images, "y": labels}]:
        dataset = index(source)
        inputs = load(dataset).inputs
        assert np.allclose(inputs if inputs.dtype == np.uint8 else inputs * 255, images)
        assert column(dataset, "label") == labels
        assert dataset.reader.local_files == index(source).reader.local_files != ()
    assert column(index(images, labels={"source": tensors[1]}), "label") == labels


def test_a_pandas_frame_keeps_its_gaps_and_categories():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"text": ["good", None, "bad"], "label": pandas.Categorical(["b", "a", "a"])})
    dataset = resolved(frame, Classes(2, ("a", "b")))
    assert (column(dataset, "label"), list(load(dataset).unreadable)) == ([1, 0, 0], [1])


def test_values_come_in_source_order(tmp_path):
    np.save(tmp_path / "v.npy", np.arange(9)[::-1])
    np.savez_compressed(tmp_path / "v.npz", np.arange(9)[::-1])
    (tmp_path / "bare.csv").write_text("8\n7\n6\n5\n")
    (tmp_path / "named.csv").write_text("goal\n8\n7\n6\n5\n")
    for name in ("v.npy", "v.npz", "bare.csv", "named.csv"):
        assert read_values(str(tmp_path / name), 3).tolist() == [8, 7, 6]
    images = read_values(str(pictures(tmp_path / "im", "a.png", "b.png")), None)
    assert (images[:, 0, 0, 0] * 255).tolist() == [0, 1]


def test_sources_on_s3_equal_their_local_copies(tmp_path, monkeypatch):
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        address = "http://{}:{}".format(*server.get_host_and_port())
        monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
        for name, value in {"ENDPOINT_URL": address, "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        pytest.importorskip("boto3").client("s3", "us-east-1", endpoint_url=address).create_bucket(
            Bucket="data"
        )
        pictures(tmp_path, "im/a/0.png", "im/b/1.png")
        np.savez_compressed(tmp_path / "a.npz", images=noise(4, 5, 5), labels=np.arange(4))
        pl.DataFrame({"image": [png(1), png(2)], "label": [0, 1]}).write_parquet(tmp_path / "b.parquet")
        (tmp_path / "t.csv").write_text("file,label\nim/a/0.png,0\nim/gone.png,1\n")
        for entry in storage.walk(str(tmp_path)):
            storage.write(f"s3://data/set/{entry.path}", (tmp_path / entry.path).read_bytes())
        for name in ("im", "a.npz", "b.parquet", "t.csv"):
            local, remote = index(tmp_path / name), index(f"s3://data/set/{name}")
            assert remote.index.equals(local.index)
            assert np.array_equal(load(remote).inputs, load(local).inputs)
    finally:
        server.stop()


def test_absolute_paths_give_ids_that_do_not_say_where_the_data_lies(tmp_path):
    pictures(tmp_path, "cat/1.png", "cow/1.png")
    dataset = index([tmp_path / "cat/1.png", tmp_path / "cow/1.png"])
    assert column(dataset, "sample_id") == ["cat/1.png", "cow/1.png"]
    assert dataset.reader.locations == (str(tmp_path),)
