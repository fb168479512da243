# ruff: noqa: E501
"""Writes docs/attack-table.md from the catalog."""

from pathlib import Path

from rsweep.catalog import Kind, attacks

INTRODUCTION = """\
# The attacks

Every attack class of torchattacks and foolbox. `python tests/perturb/attacks/attack_table.py` writes this
page from the catalog.

| column | meaning |
| --- | --- |
| norm | The first is the default; `norm:` on the assessor picks another. |
| access | What it reads from the model: `gradient`, `score` (outputs), `decision` (the top class) or `none`. |
| target | Whether `target:` may, or must, be given. |
| referee | Whether a broken sample stops costing passes before the attack ends. |
| defaults | What rsweep passes unless `constructor` says otherwise. All else is the library's default. |

With fewer steps than the default and no step size of your own, the step grows to 2.5 × eps ÷ steps, so that
it still reaches the budget. Attacks with access `none`, and the searches over noise, blur and contrast, are
baselines: surviving them is no evidence of robustness.
"""

DIFFERENCES = """\
## Where rsweep helps the library

| attack | what rsweep does | why |
| --- | --- | --- |
| minimum-norm attacks | stretches a change by up to 5% if that makes it clearly adversarial | some stop on the boundary or just short of it |
| AutoAttack | takes `steps` and `n_queries`; sets the classes (9 targets at most); leaves out APGDT below 4 classes and the DLR loss below 3 | the library assumes 10 classes. It takes 10 steps where the paper takes 100. |
| APGDT | runs without the referee in L2 | all rows share the first row's step |
| CW, EADL1, EADEN, UPGD with `loss: margin` | shifts the logits above 0 | their loss has no gradient on negative logits |
| CW with a target | keeps the nearest example of the target class | the library keeps the nearest of any wrong class |
| CW | starts black and white pixels just inside the range; without `c`, tries 1, 10, 100 and 10,000 on the samples still unbroken | such pixels cannot move in tanh space, and with `c: 1` a robust model is never broken |
| DIFGSM, TIFGSM, Pixle, Square in L2 | pads the image for the attack; the model sees it unpadded | they crash on some sizes |
| TIFGSM, PIFGSM, PIFGSMPP, Pixle | repeats a grey channel for the attack | they assume RGB |
| JSMA without a target | aims at the second most likely class | the library aims at the next class of ten |
| PGDRS, PGDRSL2 | ignores `batch_max` | the library's splitting crashes or loses the targets |
| attacks that need a start | tries the batch's other images and plain patterns after the library's own search; with no start, the sample is a failure | noise never works for the class that it is taken for |
"""


def table(header, lines):
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *lines))


def line(row):
    attack = row.attack
    aliases = [alias for alias, name in attacks.ALIASES.items() if name == row.name]
    return [
        ", ".join(f"`{name.partition('.')[2]}`" for name in (row.name, *aliases)),
        row.summary,
        ", ".join(attacks.norms(row)),
        attack.access,
        {"untargeted": "", "either": "may", "targeted": "must"}[attack.targeting],
        "yes" if attack.referee else "",
        ", ".join(f"`{k}: {round(v, 4) if isinstance(v, float) else v}`" for k, v in attack.defaults.items()),
        ", ".join(attack.needs),
    ]


def page():
    rows = [row for row in attacks.ALGORITHMS if row.name not in attacks.ALIASES]
    header = ["name", "what it is", "norm", "access", "target", "referee", "defaults", "needs"]
    parts = [INTRODUCTION]
    for family in ("torchattacks", "foolbox"):
        for kind in (Kind.BUDGET, Kind.MINIMUM):
            lines = [
                line(row) for row in rows if (row.family, row.kind, row.unavailable) == (family, kind, None)
            ]
            parts.append(f"## `{family}.`: {kind}s\n\n{table(header, lines)}")
    refused = [(f"`{row.name}`", f"{row.unavailable}.") for row in rows if row.unavailable]
    parts.append(f"## Needs\n\n{table(['need', 'meaning'], attacks.NEEDS.items())}")
    parts.append(f"## Refused\n\n{table(['name', 'why'], refused)}")
    return "\n".join([*parts, DIFFERENCES])


if __name__ == "__main__":
    (Path(__file__).parents[3] / "docs" / "attack-table.md").write_text(page(), encoding="utf-8")
