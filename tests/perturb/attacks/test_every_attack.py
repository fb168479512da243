import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from rsweep import catalog
from rsweep.catalog import Kind, attacks
from rsweep.errors import DataError, SpecError
from rsweep.perturb.attacks.arguments import torchattacks_folder
from rsweep.perturb.attacks.launch import check, check_fit, launch, library_version, reach_warning, stages
from tests.perturb.attacks import attack_table

HAS_NEWER = (torchattacks_folder() / "attacks" / "spsa.py").exists()
ROWS = [
    row
    for row in attacks.ALGORITHMS
    if not row.unavailable and (HAS_NEWER or "newer" not in row.attack.needs)
]
CLASSES = [row for row in ROWS if row.name not in attacks.ALIASES]
EPS = {"Linf": 0.15, "L2": 1.5, "L1": 20.0, "L0": 4.0}
QUICK = {
    "AutoAttack": {"n_queries": 20},
    "MultiAttack": {"attacks": ["FGSM", {"algorithm": "PGD", "constructor": {"alpha": "eps/2"}}]},
    "CW": {"steps": 30, "c": 10, "lr": 0.05},
    "L2CarliniWagnerAttack": {"steps": 20, "binary_search_steps": 2, "initial_const": 5, "stepsize": 0.05},
    "EADAttack": {"steps": 20, "binary_search_steps": 2, "initial_const": 5},
    "EADL1": {"max_iterations": 20, "binary_search_steps": 2, "initial_const": 5},
    "EADEN": {"max_iterations": 20, "binary_search_steps": 2, "initial_const": 5},
    "HopSkipJumpAttack": {"steps": 2, "initial_gradient_eval_steps": 10},
    "PointwiseAttack": {"l2_binary_search": False},
    "LinearSearchBlendedUniformNoiseAttack": {"directions": 20},
    "Pixle": {"restarts": 2, "max_iterations": 3},
    "Square": {"n_queries": 150},
    "L0BrendelBethgeAttack": {"steps": 2},
    "L1BrendelBethgeAttack": {"steps": 2},
    "LinfinityBrendelBethgeAttack": {"steps": 2},
    "OnePixel": {"steps": 2},
    "SPSA": {"nb_sample": 16},
    "PGDRS": {"noise_sd": 0.05, "noise_type": "gaussian", "batch_max": 6},
    "PGDRSL2": {"noise_sd": 0.05, "batch_max": 6},
    "L0FMNAttack": {"steps": 30},
    "NewtonFoolAttack": {"steps": 100},
    "SparseL1DescentAttack": {"quantile": 0.8},
    "TIFGSM": {"len_kernel": 3, "diversity_prob": 0.2},
    "DIFGSM": {"diversity_prob": 0.2},
}
# It finds the most sensitive axis, but not which way along it the other classes lie.
UNSIGNED = ("foolbox.VirtualAdversarialAttack", "torchattacks.TPGD")


class Linear(nn.Module):
    """Log-probabilities from a channels-last convolution: negative logits and a strided gradient."""

    def __init__(self, shape, classes, binarising=False):
        super().__init__()
        self.layer = nn.Conv2d(shape[0], classes, shape[1:]).to(memory_format=torch.channels_last)
        self.binarising, self.passes = binarising, 0
        self.requires_grad_(False).eval()

    def forward(self, images):
        self.passes += 1
        images = (images >= 0.5).float() if self.binarising else images
        return (
            (5 * self.layer((images - 0.5).contiguous(memory_format=torch.channels_last)))
            .flatten(1)
            .log_softmax(1)
        )


def problem(shape=(3, 6, 6), classes=4, size=4, binarising=False):
    torch.manual_seed(0)
    np.random.seed(0)
    model = Linear(shape, classes, binarising)
    images = 0.25 + torch.rand(size, *shape) / 2
    images[:, 0, 0, :2] = torch.tensor([-3e-8, 1.0000002])
    return model, images.contiguous(memory_format=torch.channels_last), model(images).argmax(1)


def where(*key):
    return ".".join(map(str, ("sweep.yaml:3: robustness.a", *key)))


def quick(row):
    fewer = {row.attack.steps: min(row.attack.defaults[row.attack.steps], 8)} if row.attack.steps else {}
    return fewer | QUICK.get(row.name.partition(".")[2], {})


def attack(row, model, images, labels, constructor=None, *, eps=None, norm=None, targets=None, call=None):
    norm = norm or row.attack.norm
    constructor = quick(row) if constructor is None else constructor
    eps = (EPS[norm] if eps is None else eps) if row.kind is Kind.BUDGET else None
    check(row, constructor, call or {}, norm, targets is not None, where)
    found = images.clamp(0, 1)
    for stage in stages(row, constructor, eps, norm, model.layer.out_channels, 0):
        if (rows := model(found).argmax(1) == labels).any():
            found[rows] = launch(
                stage, model, images[rows], labels[rows], eps=eps, targets=targets, call=call or {}, seed=0
            )
    return found


def distance(images, found, norm):
    change = found - images.clamp(0, 1)
    if norm == "L0":
        return (change != 0).any(1).flatten(1).sum(1)
    return change.flatten(1).norm(p=float(norm[1:]), dim=1)


def assert_sound(row, images, found, norm=None):
    norm = norm or row.attack.norm
    assert found.shape == images.shape and found.dtype == torch.float32 and not found.requires_grad
    assert found.min() >= 0 and found.max() <= 1
    if row.kind is Kind.BUDGET:
        assert distance(images, found, norm).max() <= EPS[norm] * (1 + 1e-5)


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


@pytest.fixture(scope="module", autouse=True)
def brendel_bethge_uncompiled():
    """Compiling takes a minute for each norm; the same code runs as plain Python on these few pixels."""
    import foolbox.attacks.brendel_bethge as module

    with pytest.MonkeyPatch.context() as patch:
        for name, compiled in list(vars(module).items()):
            if inspect.isclass(compiled) and hasattr(compiled, "class_type"):
                members = {**compiled.class_type.methods, "_ctor": compiled._ctor}
                patch.setattr(module, name, type(name, (), members))
        yield


def test_the_catalog_has_every_class_of_both_libraries():
    import foolbox
    import torchattacks

    names = {row.name for row in attacks.ALGORITHMS if HAS_NEWER or "newer" not in row.attack.needs}
    found = {
        f"{library}.{name}": kind
        for library, module in (("torchattacks", torchattacks), ("foolbox", foolbox.attacks))
        for name, kind in vars(module).items()
        if inspect.isclass(kind) and name != "Attack"
    }
    assert names == found.keys()
    for row in ROWS:
        kind = found[row.name]
        assert kind is found[row.target]
        assert set(row.attack.needs) <= attacks.NEEDS.keys()
        if row.family == "foolbox":
            assert (row.kind is Kind.MINIMUM) == issubclass(kind, foolbox.attacks.base.MinimizationAttack)
            if hasattr(getattr(kind, "distance", None), "p") and len(attacks.norms(row)) == 1:
                assert f"L{kind.distance.p}" == row.attack.norm


@each(ROWS)
def test_the_librarys_own_defaults_are_accepted(row):
    import foolbox
    import torchattacks

    kind = getattr(
        torchattacks if row.family == "torchattacks" else foolbox.attacks, row.name.partition(".")[2]
    )
    given = {n: p.default for n, p in inspect.signature(kind).parameters.items() if p.default is not p.empty}
    given = {name: value for name, value in given.items() if name not in ("eps", "max_epsilon")}
    targeted = row.attack.targeting == "targeted"
    check(
        row,
        given | ({"attacks": ["PGD"]} if "attacks" in row.attack.needs else {}),
        {},
        None,
        targeted,
        where,
    )


@each([row for row in ROWS if row.attack.targeting != "targeted"])
def test_every_attack_stays_in_bounds_and_gradients_break_a_linear_model(row):
    model, images, labels = problem(binarising="binarising" in row.attack.needs)
    before = images.clone()
    found = attack(row, model, images, labels)
    assert_sound(row, images, found)
    assert torch.equal(images, before) and not model.training
    broken = model(found).argmax(1) != labels
    if row.name in UNSIGNED:
        assert broken.any()
    elif row.attack.access == "gradient" or "start" in row.attack.needs:
        assert broken.all()


@each([row for row in CLASSES if row.attack.targeting != "untargeted"])
def test_targeted_attacks_move_towards_the_target(row):
    model, images, labels = problem(binarising="binarising" in row.attack.needs)
    targets = model(images).argsort(1)[:, -3]
    pool = torch.rand(40, 3, 6, 6).numpy()
    call = {
        key: pool
        for need, key in (("start", "starting_points"), ("pool", "feed"))
        if need in row.attack.needs
    }
    found = attack(row, model, images, labels, targets=targets, call=call)
    assert_sound(row, images, found)
    # Jitter's loss is flat while the target is unlikely, and a random search is slow.
    if row.attack.access == "score" or row.name == "torchattacks.Jitter":
        assert (model(found) - model(images)).gather(1, targets[:, None]).mean() > 0
    elif row.attack.access == "gradient" or call:
        assert (model(found).argmax(1) == targets).sum() >= 3


@each(CLASSES)
def test_one_grey_oblong_image_and_two_classes(row):
    model, images, labels = problem((1, 5, 9), classes=2, size=1, binarising="binarising" in row.attack.needs)
    if "four classes" in row.attack.needs:
        assert "needs 4 classes" in check_fit(row, {}, classes=2, shape=(1, 5, 9), gradients=True)
        return
    assert check_fit(row, quick(row), classes=2, shape=(1, 5, 9), gradients=True) is None
    found = attack(
        row, model, images, labels, targets=1 - labels if row.attack.targeting == "targeted" else None
    )
    assert_sound(row, images, found)
    if row.attack.access == "gradient" and row.name not in UNSIGNED:
        assert model(found).argmax(1) != labels


@pytest.mark.parametrize("name", ["APGD", "APGDT", "FAB", "Square", "AutoAttack"])
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 12, 12), (1, 14, 6), (1, 4, 30)])
def test_attacks_with_a_choice_of_norm_run_in_l2(name, shape):
    row = catalog.find(f"torchattacks.{name}")
    model, images, labels = problem(shape)
    found = attack(row, model, images, labels, norm="L2")
    assert_sound(row, images, found, "L2")
    assert name == "Square" or (model(found).argmax(1) != labels).all()


@pytest.mark.parametrize(
    "name", ["torchattacks.DeepFool", "foolbox.L2DeepFoolAttack", "foolbox.NewtonFoolAttack"]
)
def test_minimum_norm_attacks_cross_the_boundary_at_the_closed_form_distance(name):
    model, images, labels = problem(classes=2, size=8)
    images[:, 0, 0, :2] = 0.5
    logits = model(images)
    labels = logits.argmax(1)
    exact = logits.diff().abs()[:, 0] / (5 * model.layer.weight.diff(dim=0).norm())
    found = attack(catalog.find(name), model, images, labels, {})
    assert (model(found).argmax(1) != labels).all()
    ratio = distance(images, found, "L2") / exact
    assert ratio.min() >= 1 and ratio.max() < (1.1 if "DeepFool" in name else 2)  # Newton steps overshoot


def test_cw_breaks_a_model_of_small_logits_on_black_and_white_images():
    model, images, _ = problem()
    model.layer.weight.mul_(0.02)
    model.layer.bias.zero_()
    images = images.round()
    labels = model(images).argmax(1)
    found = attack(catalog.find("torchattacks.CW"), model, images, labels, {})
    assert (model(found).argmax(1) != labels).all()


def test_examples_are_the_plain_librarys_and_cost_no_further_pass():
    import foolbox
    import torchattacks

    model, images, labels = problem()
    images = images.clamp(0, 1).contiguous()
    plain = {
        "torchattacks.PGD": (lambda: torchattacks.PGD(model, 0.02, 0.005)(images, labels), 10),
        "foolbox.LinfPGD": (
            lambda: foolbox.attacks.LinfPGD()(
                foolbox.PyTorchModel(model, (0, 1), "cpu"), images, labels, epsilons=0.02
            )[1],
            40,
        ),
    }
    for name, (library, passes) in plain.items():
        torch.manual_seed(1)
        expected = library()
        torch.manual_seed(1)
        model.passes = 0
        (stage,) = stages(catalog.find(name), {}, 0.02, "Linf", 4, 0)
        assert torch.equal(
            launch(stage, model, images, labels, eps=0.02, targets=None, call={}, seed=0), expected
        )
        assert model.passes == passes


class Watched(nn.Module):
    """Notes what the last row is given, with the first row retired or not."""

    def __init__(self, model, retired):
        super().__init__()
        self.model, self.retired, self.seen = model, retired, []
        self.eval()

    def forward(self, images):
        self.seen.append(images[-1].detach().clone())
        logits = self.model(images)
        if self.retired is None or len(self.seen) == 1:
            return logits
        return torch.cat([self.retired[None] + 0 * images[:1].nan_to_num().sum(), logits[1:]])


@each([row for row in CLASSES if row.attack.referee])
def test_retiring_a_row_changes_nothing_for_the_others(row):
    model, images, labels = problem()
    eps = EPS[row.attack.norm] / 300
    (stage,) = stages(row, quick(row), eps, row.attack.norm, 4, 0)
    seen = []
    for retired in (None, nn.functional.one_hot(labels[0], 4).float()):
        torch.manual_seed(1)
        watched = Watched(model, retired)
        found = launch(stage, watched, images, labels, eps=eps, targets=None, call={}, seed=0)
        seen.append(torch.stack([*watched.seen, found[-1]]))
    assert torch.equal(*seen)


def test_apgdt_in_l2_shares_its_step_and_so_has_no_referee():
    row = catalog.find("torchattacks.APGDT")
    assert [stages(row, {}, 0.1, norm, 10, 0)[0].algorithm.attack.referee for norm in ("Linf", "L2")] == [
        True,
        False,
    ]


@pytest.mark.parametrize("version", ["standard", "plus", "rand"])
def test_autoattack_has_the_librarys_stages(version):
    import torchattacks

    model = Linear((1, 2, 2), 7)
    library = torchattacks.AutoAttack(model, "L2", 0.5, version, n_classes=7, seed=3)._autoattack.attacks
    ours = stages(catalog.find("torchattacks.AutoAttack"), {"version": version}, 0.5, "L2", 7, 3)
    built = [
        getattr(torchattacks, s.algorithm.name.partition(".")[2])(model, eps=0.5, **s.settings) for s in ours
    ]
    assert list(map(repr, built)) == list(map(repr, library))


def test_autoattack_fits_the_number_of_classes():
    def at(classes, **given):
        found = stages(catalog.find("torchattacks.AutoAttack"), given, 0.1, "Linf", classes, 0)
        return [(stage.algorithm.name.partition(".")[2], stage.settings.get("n_classes")) for stage in found]

    assert at(2) == [("APGD", None), ("FAB", 2), ("Square", None)]
    assert at(1000) == [("APGD", None), ("APGDT", 10), ("FAB", 10), ("Square", None)]
    assert [len(at(classes, version="rand")) for classes in (2, 3)] == [1, 2]


@each([row for row in CLASSES if row.kind is Kind.BUDGET and row.attack.steps])
def test_default_steps_reach_the_budget_however_few(row):
    for steps in (1, 3, 9, 100):
        for stage in stages(row, {row.attack.steps: steps}, 1.0, row.attack.norm, 10, 0):
            assert reach_warning(stage, 1.0) is None


@pytest.mark.parametrize(
    ("name", "given", "share"),
    [
        ("torchattacks.BIM", {"alpha": "2/255", "steps": 5}, "20%"),
        ("foolbox.LinfPGD", {"abs_stepsize": 0.001}, "20%"),
        ("foolbox.L2PGD", {"rel_stepsize": 0.01, "steps": 10}, "10%"),
    ],
)
def test_a_fixed_step_that_cannot_reach_the_budget_is_named(name, given, share):
    row = catalog.find(name)
    assert share in reach_warning(stages(row, given, 0.2, row.attack.norm, 10, 0)[0], 0.2)


@pytest.mark.parametrize(
    ("name", "constructor", "more", "message"),
    [
        ("torchattacks.PGD", {"step": 3}, {}, r'constructor.step: .* Did you mean "steps"'),
        ("torchattacks.PGD", {"steps": 0}, {}, "whole number of at least 1"),
        ("torchattacks.PGD", {"steps": 2.5}, {}, "whole number"),
        ("torchattacks.PGD", {"alpha": "-eps/4"}, {}, "above 0"),
        ("torchattacks.PGD", {"alpha": [1, 2]}, {}, "above 0"),
        ("torchattacks.PGD", {"random_start": "no way"}, {}, "true or false"),
        ("torchattacks.PGD", {}, {"call": {"steps": 3}}, "belongs under `constructor`"),
        ("torchattacks.PGD", {}, {"norm": "L2"}, "runs in Linf, not L2"),
        ("torchattacks.APGD", {"norm": "L1"}, {"norm": "L1"}, "Linf or L2, not L1"),
        ("torchattacks.APGD", {"loss": "margin"}, {}, "ce or dlr"),
        ("torchattacks.APGD", {}, {"targeted": True}, "takes no target"),
        ("torchattacks.AutoAttack", {"version": "best"}, {}, "standard or plus or rand"),
        ("torchattacks.CW", {"lr": "eps/4"}, {}, "runs once"),
        ("torchattacks.MultiAttack", {}, {}, "a list of names"),
        ("torchattacks.MultiAttack", {"attacks": ["PDG"]}, {}, r"attacks.0: no .*Did you mean"),
        ("torchattacks.MultiAttack", {"attacks": ["PGD", "PGDL2"]}, {}, "attacks.1.norm"),
        ("torchattacks.MultiAttack", {"attacks": ["CW"]}, {}, "no fixed-budget attack"),
        ("torchattacks.MultiAttack", {"attacks": [{"name": "PGD"}]}, {}, "needs a name"),
        ("torchattacks.LGV", {}, {}, "trains copies"),
        ("foolbox.SpatialAttack", {}, {}, "ignores eps"),
        ("foolbox.GenAttack", {}, {}, "needs a target"),
        ("foolbox.InversionAttack", {"distance": "linf"}, {}, "Add `norm: Linf`"),
        ("foolbox.HopSkipJumpAttack", {}, {"targeted": True}, "starting_points"),
        ("foolbox.BoundaryAttack", {"init_attack": "LinfPGD"}, {}, "minimum-norm attack"),
        ("foolbox.BoundaryAttack", {}, {"call": {"starting_points": "a.npz"}}, "needs images"),
        ("foolbox.L2AdditiveUniformNoiseAttack", {"steps": 1}, {}, "takes none"),
        *([] if HAS_NEWER else [("torchattacks.SPSA", {}, {}, "pip install --no-deps torchattacks==3.5.1")]),
    ],
)
def test_settings_that_cannot_work_are_refused_with_their_place(name, constructor, more, message):
    rest = {"call": {}, "norm": None, "targeted": False} | more
    with pytest.raises(SpecError, match=f"^sweep.yaml:3: .*{message}"):
        check(catalog.find(name), constructor, where=where, **rest)


def test_a_model_without_gradients_gets_black_box_attacks_only():
    def reason(name, **settings):
        return check_fit(catalog.find(name), settings, classes=10, shape=(3, 8, 8), gradients=False)

    assert "needs gradients" in reason("torchattacks.AutoAttack")
    assert "torchattacks.PGD needs" in reason("torchattacks.MultiAttack", attacks=["Square", "PGD"])
    assert reason("torchattacks.Square") is None


def test_a_start_is_found_for_the_class_that_noise_is_taken_for():
    model, images, _ = problem(classes=2, size=1)
    model.layer.weight.fill_(0.1)[1].neg_()
    model.layer.bias.copy_(torch.tensor([3.0, -3.0]))
    row, labels = catalog.find("foolbox.BoundaryAttack"), torch.tensor([0])
    assert model(attack(row, model, images, labels)).argmax(1) == 1
    model.layer.weight.zero_()
    with pytest.raises(DataError, match="found no image"):
        attack(row, model, images, labels)


def test_starting_points_may_be_bytes_with_channels_last():
    model, images, labels = problem()
    pool = np.random.default_rng(0).integers(0, 256, (30, 6, 6, 3), dtype=np.uint8)
    for name in ("foolbox.L2FMNAttack", "foolbox.BoundaryAttack"):
        found = attack(catalog.find(name), model, images, labels, call={"starting_points": pool})
        assert (model(found).argmax(1) != labels).all()
    with pytest.raises(DataError, match="the model takes"):
        attack(catalog.find(name), model, images, labels, call={"starting_points": pool[:, :5]})


def test_a_users_function_is_checked_and_called(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def lift(model, images, labels, eps, share, targets=None):\n"
        "    images += eps * share * (1 if targets is None else -1)\n"
        "    return images\n"
        "def lost(model, images, labels, eps):\n"
        "    return images, labels\n"
    )
    lift, lost = (catalog.find(f"{tmp_path}/mine.py:{name}", "Linf") for name in ("lift", "lost"))
    model, images, labels = problem()
    for targets, moved in ((None, 0.05), (labels, -0.05)):
        found = attack(lift, model, images, labels, {"share": "5*eps"}, eps=0.1, targets=targets)
        assert torch.allclose(found, images + moved, atol=1e-6)
    for row, given, targets, message in (
        (lift, {}, None, "missing .* 'share'"),
        (lift, {"shar": 1}, None, 'Did you mean "share"'),
        (lost, {}, labels, "targets"),
        (lost, {}, None, "returned tuple"),
    ):
        with pytest.raises(SpecError, match=message):
            attack(row, model, images, labels, given, targets=targets)
    assert library_version(lift) == ""


def test_planning_an_attack_imports_no_torch():
    code = (
        "import sys; from rsweep import catalog; from rsweep.perturb.attacks import launch as l;"
        "row = catalog.find('torchattacks.PGD'); l.check(row, {'steps': 3}, {}, 'Linf', False, str);"
        "l.stages(row, {}, 0.1, 'Linf', 10, 0); assert l.library_version(row);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_table_in_the_docs_is_the_catalogs():
    page = Path(__file__).parents[3] / "docs" / "attack-table.md"
    assert page.read_text(encoding="utf-8") == attack_table.page(), (
        "run tests/perturb/attacks/attack_table.py"
    )
