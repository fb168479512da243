"""Changes to how the model is run, with the input left alone."""

from rsweep.catalog.entry import Algorithm, Kind, Levels, Modality

_SAME_INPUT = "the input is the same, and only the way the model is run changes"


def _row(
    name: str, summary: str, levels: Levels, modalities: tuple[Modality, ...] = (), *concerns: str
) -> Algorithm:
    target = f"rsweep.perturb.inference:{name}"
    return Algorithm(
        f"inference.{name}",
        Kind.INFERENCE,
        modalities,
        target,
        levels,
        summary,
        _SAME_INPUT,
        concerns=concerns,
    )


def _named(meaning: str, *choices: str, proposed: int | None = None) -> Levels:
    return Levels(meaning, choices[:proposed], neutral=None, choices=choices)


def _counted(meaning: str, *default: float, low: float = 1) -> Levels:
    return Levels(meaning, default, neutral=None, low=low, whole=True)


ALGORITHMS = (
    _row(
        "precision",
        "running at a lower precision",
        _named("the number format; int8 is simulated", "fp16", "bf16", "int8", "fp32", "fp64", proposed=3),
        (),
        "precision",
    ),
    _row("batch_size", "another batch size", _counted("samples in a batch", 1.0, 7.0)),
    _row("device", "running on another kind of device", _named("the device", "cpu", "cuda", proposed=1)),
    _row(
        "runtime",
        "running a compiled or exported copy",
        _named("torch.export, ONNX Runtime or torch.compile", "export", "onnx", "compile", proposed=1),
        ("image",),
    ),
    _row(
        "decoder",
        "another image decoder",
        _named("the decoder", "opencv", "pillow_draft", "pillow"),
        ("image",),
    ),
    _row(
        "resize",
        "another resize method",
        _named("the filter", "nearest", "bilinear", "bicubic", "lanczos"),
        ("image",),
    ),
    _row(
        "temperature",
        "sampling at a temperature",
        Levels("the temperature", (0.3, 0.7, 1.0), low=0),
        ("text",),
    ),
    _row("beams", "beam search", _counted("the number of beams", 2.0, 4.0), ("text",)),
    _row("seed", "sampling with another seed", _counted("the seed", 1.0, 2.0, 3.0, low=0), ("text",)),
    _row("padding", "another way to pad", _named("the padding", "max_length", "left", "longest"), ("text",)),
    _row(
        "setting",
        "another setting of the model",
        Levels("the value of the keyword that constructor.keyword names", (), neutral=None, free=True),
    ),
)
