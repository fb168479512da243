"""Write the tables that the example specs read.

    python jobs/prepare.py splice|peptides|bbbp|esol FILE   split a public file into training and test halves
    python jobs/prepare.py diabetes|questions               write one of the two bundled tables again

A sample's half follows from a hash of its content, so duplicates never end up on both sides.
"""

import argparse
import hashlib
import itertools
from collections.abc import Callable
from pathlib import Path

import polars as pl

MEASURED = "measured log solubility in mols per litre"


def splice(file: Path) -> pl.DataFrame:
    """UCI's splice junctions, with or without a header line."""
    table = pl.read_csv(file, has_header=False, new_columns=["junction", "name", "sequence"])
    table = table.select(pl.all().str.strip_chars()).filter(pl.col("junction").is_in(["EI", "IE", "N"]))
    # Windows of one gene overlap, so a gene stays in one half.
    table = table.with_columns(gene=pl.col("name").str.split("-").list.first())
    table = _halves(table, "gene")
    seen = table.filter(half="train")["sequence"].implode()
    return table.filter((pl.col("half") == "train") | ~pl.col("sequence").is_in(seen))


def peptides(file: Path) -> pl.DataFrame:
    """modlAMP's AMPvsUniProt.csv, whose first line is not a header."""
    rows = [line.split(",") for line in file.read_text().splitlines()[1:] if line.strip()]
    table = pl.DataFrame([{"sequence": row[0].strip(), "antimicrobial": int(row[1])} for row in rows])
    return _halves(table, "sequence")


def bbbp(file: Path) -> pl.DataFrame:
    return _halves(pl.read_csv(file).select("smiles", penetrates="p_np"), "smiles", _parent)


def esol(file: Path) -> pl.DataFrame:
    table = pl.read_csv(file).select(pl.col("smiles").str.strip_chars(), solubility=MEASURED)
    table = table.with_columns(very_soluble=(pl.col("solubility") > -0.5).cast(pl.Int8))
    return _halves(table, "smiles", _parent)


def diabetes() -> pl.DataFrame:
    """The diabetes table inside scikit-learn (Efron, Hastie, Johnstone and Tibshirani, 2004)."""
    from sklearn.datasets import load_diabetes

    source = load_diabetes(scaled=False)
    table = pl.DataFrame(source.data, schema=source.feature_names, orient="row").with_row_index("patient")
    weight = (
        pl.when(pl.col("bmi") < 25).then(pl.lit("lean")).when(pl.col("bmi") < 30).then(pl.lit("overweight"))
    )
    pressure = pl.when(pl.col("bp") < 95).then(pl.lit("normal")).otherwise(pl.lit("raised"))
    return table.with_columns(
        sex=pl.format("group {}", pl.col("sex").cast(pl.Int8)),
        note=pl.format("{} patient with {} blood pressure", weight.otherwise(pl.lit("obese")), pressure),
        progression=pl.Series(["fast" if value > 140 else "slow" for value in source.target]),
        half=pl.Series(["train", "test"] * (len(table) // 2)),
    )


def questions() -> pl.DataFrame:
    """Reading questions made from a pattern, so that each answer is known."""
    things = ("bicycle", "kettle", "umbrella", "notebook")
    colours = ("yellow", "green", "purple", "orange")
    rows = []
    for (first, second), turn in itertools.product(itertools.permutations(range(4), 2), range(4)):
        one, other = colours[(first + turn) % 4], colours[(second + turn) % 4]
        asked, answer = (things[first], one) if turn % 2 else (things[second], other)
        facts = f"The {things[first]} is {one} and the {things[second]} is {other}."
        rows.append({"question": f"{facts} What color is the {asked}?", "answer": answer, "half": "test"})
    return pl.DataFrame(rows)


def _parent(smiles: str) -> str:
    """One text for all spellings, salts and stereoisomers of a molecule."""
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles)
    return max(Chem.MolToSmiles(molecule, isomericSmiles=False).split("."), key=len) if molecule else smiles


def _halves(table: pl.DataFrame, column: str, key: Callable[[str], str] = str) -> pl.DataFrame:
    bits = [hashlib.sha256(key(value).encode()).digest()[0] % 2 for value in table[column]]
    return table.with_columns(half=pl.Series([("train", "test")[bit] for bit in bits]))


PUBLIC = {"splice": splice, "peptides": peptides, "bbbp": bbbp, "esol": esol}
BUNDLED = {"diabetes": diabetes, "questions": questions}


def write(name: str, file: Path | None, folder: Path) -> list[Path]:
    table = BUNDLED[name]() if file is None else PUBLIC[name](file)
    folder.mkdir(parents=True, exist_ok=True)
    halves = {folder / f"{name}_{half}.csv": rows for (half,), rows in table.group_by("half")}
    for path, rows in halves.items():
        rows.drop("half").write_csv(path)
    return sorted(halves)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=[*PUBLIC, *BUNDLED])
    parser.add_argument("file", nargs="?", type=Path)
    given = parser.parse_args()
    if given.name in PUBLIC and not (given.file and given.file.is_file()):
        parser.error(f"{given.name} needs the public file that its spec names")
    source = given.file if given.name in PUBLIC else None
    print(*write(given.name, source, Path(__file__).parent / "data"), sep="\n")
