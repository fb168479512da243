import csv
import random

import polars as pl
import pytest

from rsweep.data import Classes
from rsweep.data.tables import read_table
from rsweep.errors import DataError
from tests.data.making import column, index, load, pictures, resolved

PLAIN = "file,label,site,lux\n002.png,dog,Köln,1.5\n001.png,cat,Oslo,2000.25\n"
EUROPEAN = "file;label;site;lux\r\n002.png;dog;Köln;1,5\r\n001.png;cat;Oslo;2.000,25\r\n"
FORMS = {
    "bom": PLAIN.encode("utf-8-sig"),
    "utf16": PLAIN.replace(",", "\t").encode("utf-16"),
    "windows": EUROPEAN.encode("cp1252"),
    "hint": f"sep=;\r\n{EUROPEAN}".encode(),
    "title": f"Labels, second try\n\n{PLAIN},,,\n\n".encode(),
    "padded_title": f"Labels;;;\n;;;\n{EUROPEAN}".encode(),
    "spaces": PLAIN.replace(",", " , ").replace("file", "FILE").replace("dog", "Dog").encode(),
    "stems": PLAIN.replace(".png", "").encode(),
    "lost_zeros": PLAIN.replace(".png", "").replace("\n00", "\n").encode(),
    "paths": PLAIN.replace("\n00", "\nC:\\data\\im\\00").replace(".png", ".PNG").encode(),
    "repeated_row": (PLAIN + PLAIN.splitlines()[1]).encode(),
}


@pytest.mark.parametrize("form", [*FORMS, "xlsx", "parquet", "jsonl"])
def test_a_labels_table_reads_the_same_however_it_was_saved(tmp_path, form):
    path, frame = tmp_path / f"l.{'csv' if form in FORMS else form}", pl.read_csv(PLAIN.encode())
    writers = {
        "xlsx": lambda to: frame.write_excel(to, position="B3"),
        "parquet": frame.write_parquet,
        "jsonl": frame.write_ndjson,
    }
    writers.get(form, lambda to: to.write_bytes(FORMS[form]))(path)
    dataset = resolved(
        pictures(tmp_path / "im", "001.png", "002.png"), Classes(2, ("cat", "dog")), labels={"source": path}
    )
    assert [column(dataset, name) for name in ("label", "site", "lux")] == [
        [0, 1],
        ["Oslo", "Köln"],
        [2000.25, 1.5],
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a/1.png,0\nb/1.png,1", r"no row for b/2\.png"),
        ("a/1.png,0\nb/1.png,1\nb/2.png,", r"no label: b/2\.png"),
        ("a/1.png,0\nb/1.png,1\nb/2.png,0\nb/2.png,1", r"more than one row: b/2\.png"),
        ("1.png,0\n2.png,1", r"not certain.*a/1\.png, b/1\.png"),
        ("a/1.png,0\nb/1.png,1\nc/2.png,0", r"no row for b/2\.png"),
        ("a/1.png,0\nb/1.png,1,5\nb/2.png,0", r"l\.csv:3: this row has 3 cells"),
        ('a/1.png,"0\nb/1.png,1\nb/2.png,0', r"l\.csv:2: a quote"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_sample_or_line(tmp_path, rows, message):
    (tmp_path / "l.csv").write_text(f"file,label\n{rows}\n")
    with pytest.raises(DataError, match=message):
        index(
            pictures(tmp_path / "im", "a/1.png", "b/1.png", "b/2.png"),
            labels={"source": tmp_path / "l.csv"},
            limit=1,
        )


@pytest.mark.parametrize(
    "text",
    [
        "b.png 0\na.png 1\n",
        "b.png,0\na.png,1\n",
        "file,dog,cat\na.png,1,0\nb.png,0,1\n",
        "file,label\na.png,[0 1]\nb.png,[1 0]\n",
    ],
)
def test_headerless_lists_and_one_hot_columns_are_labels(tmp_path, text):
    (tmp_path / "l.txt").write_text(text)
    dataset = resolved(
        pictures(tmp_path / "im", "a.png", "b.png"),
        Classes(2, ("cat", "dog")),
        labels={"source": tmp_path / "l.txt"},
    )
    assert column(dataset, "label") == [1, 0]


def test_bare_quotes_in_a_tsv_swallow_no_rows(tmp_path):
    sentences = ['"open and never closed', 'a 5" nail', 'ends in one"', '"Well" he said']
    for count in (3, 4):
        (tmp_path / "t.tsv").write_text(
            "sentence\tlabel\n" + "".join(f"{one}\t1\n" for one in sentences[:count])
        )
        assert load(index(tmp_path / "t.tsv")).inputs == sentences[:count]


def test_whatever_the_csv_module_writes_is_read_back(tmp_path):
    rng = random.Random(0)
    for _ in range(100):
        rows = [
            ["x" + "".join(rng.choices('ab ,;"\t\né|', k=rng.randrange(8))) + "y", str(n)]
            for n in range(rng.randrange(1, 9))
        ]
        with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=rng.choice(",;\t")).writerows([["text", "label"], *rows])
        assert list(map(list, read_table(str(tmp_path / "t.csv")).frame.rows())) == rows


def test_a_number_that_reads_two_ways_is_not_guessed(tmp_path):
    (tmp_path / "t.csv").write_text('text,label\na,"1,234"\nb,"2,500"\n')
    with pytest.raises(DataError, match="1,234"):
        resolved(tmp_path / "t.csv", task="regression")


def test_ids_keep_their_leading_zeros(tmp_path):
    (tmp_path / "t.csv").write_text("id,text\n007,a\n7,b\n")
    assert column(index(tmp_path / "t.csv"), "sample_id") == ["007", "7"]


@pytest.mark.parametrize(
    ("file", "keys", "total", "modality", "label"),
    [
        ("sst2_dev.tsv", {}, 872, "text", 1),
        ("bbbp.csv", {"label": "p_np"}, 2050, "molecule", 1),
        ("esol_delaney.csv", {"label": "measured log solubility in mols per litre"}, 1128, "molecule", -0.77),
        ("splice.csv", {"input": "sequence", "label": "class"}, 3190, "dna", "EI"),
        ("amp_vs_uniprot.csv", {}, 5200, "protein", 1),
    ],
)
def test_public_tables_are_read_as_they_are(shared, file, keys, total, modality, label):
    dataset = index(shared / file, **keys)
    assert (dataset.total, dataset.modality, dataset.named, column(dataset, "label")[0]) == (
        total,
        modality,
        False,
        label,
    )
    loaded = load(dataset)
    assert all(one == one.strip() for one in loaded.inputs)
    assert set(loaded.unreadable.values()) == ({"invalid SMILES"} if file == "bbbp.csv" else set())


@pytest.mark.parametrize(
    ("file", "text", "inputs"),
    [
        ("a.smi", "CCO ethanol\nc1ccccc1\tbenzene\n", ["CCO", "c1ccccc1"]),
        ("a.smi", "SMILES name\nCCO ethanol\nCC ethane\n", ["CCO", "CC"]),
        ("a.txt", "this one is fine\nso is this one\n", ["this one is fine", "so is this one"]),
    ],
)
def test_a_list_without_a_header_keeps_its_first_line(tmp_path, file, text, inputs):
    (tmp_path / file).write_text(text)
    assert load(index(tmp_path / file)).inputs == inputs


def test_labels_in_another_order_are_never_taken_by_position(tmp_path):
    (tmp_path / "t.csv").write_text("key,text\na,one\nb,two\n")
    (tmp_path / "l.csv").write_text("key,label\nb,1\na,0\n")
    (tmp_path / "s.fa").write_text(">a\nACGT\n>a\nACGG\n")
    with pytest.raises(DataError, match="another order"):
        index(tmp_path / "t.csv", labels={"source": tmp_path / "l.csv"})
    with pytest.raises(DataError, match="repeat: a"):
        index(tmp_path / "s.fa", labels={"source": tmp_path / "l.csv"})
    joined = index(tmp_path / "t.csv", labels={"source": tmp_path / "l.csv", "id_column": "key"})
    assert column(joined, "label") == [0, 1]
