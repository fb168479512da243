"""The rows of `imagecorruptions.*`, in severities, and of `image.*`, in natural units."""

from functools import partial
from typing import Any

from rsweep.catalog.entry import Algorithm, Levels, transform

SEVERITY = Levels("severity, from 1 to 5", (1, 2, 3, 4, 5), low=1, high=5, whole=True)

_NOISE = "noise changes single pixels, not what they show"
_BLUR = "blur removes detail, not the object; check the upper levels on small images"
_COVER = "the object stays in place behind it; check the upper levels on small images"
_LIGHT = "the same scene under other light"
_DETAIL = "fine detail is lost, the object stays"
_VIEW = "the same object from another viewpoint, so long as it stays in the frame"

_row = partial(transform, modality="image", per_sample=False, preserves_label=True, random=False)


def _corruption(
    name: str, module: str, summary: str, label_note: str, *concerns: str, **facts: Any
) -> Algorithm:
    name, module = f"imagecorruptions.{name}", f"corruptions.{module}"
    return _row(name, SEVERITY, summary, label_note, concerns, module=module, **facts)


def _image(
    name: str, module: str, levels: Levels, summary: str, label_note: str, *concerns: str, **facts: Any
) -> Algorithm:
    return _row(f"image.{name}", levels, summary, label_note, concerns, module=f"image.{module}", **facts)


# In the library's order: the 15 standard corruptions of ImageNet-C, then the four held out for validation.
CORRUPTIONS = (
    _corruption("gaussian_noise", "noise", "Gaussian noise", _NOISE, "sensor noise", random=True),
    _corruption("shot_noise", "noise", "photon noise in low light", _NOISE, "sensor noise", random=True),
    _corruption("impulse_noise", "noise", "salt-and-pepper noise", _NOISE, "sensor noise", random=True),
    _corruption("defocus_blur", "blur", "a lens out of focus", _BLUR, "blur"),
    _corruption("glass_blur", "glass", "a view through frosted glass", _BLUR, "blur", random=True),
    _corruption("motion_blur", "blur", "blur from a moving camera", _BLUR, "blur", random=True),
    _corruption("zoom_blur", "blur", "blur from moving towards the object", _BLUR, "blur"),
    _corruption("snow", "weather", "falling snow", _COVER, "weather", random=True),
    _corruption("frost", "frost", "frost on the lens", _COVER, "weather", random=True),
    _corruption("fog", "weather", "fog", _COVER, "weather", random=True),
    _corruption("brightness", "colour", "a brighter, washed-out image", _LIGHT, "lighting"),
    _corruption("contrast", "colour", "low contrast", _LIGHT, "lighting"),
    _corruption(
        "elastic_transform",
        "digital",
        "small local warps",
        "pixels move only a little",
        "geometry",
        random=True,
    ),
    _corruption("pixelate", "digital", "coarse pixels", _DETAIL, "resolution"),
    _corruption("jpeg_compression", "digital", "heavy JPEG compression", _DETAIL, "compression"),
    _corruption("speckle_noise", "noise", "speckle noise", _NOISE, "sensor noise", random=True),
    _corruption("gaussian_blur", "blur", "Gaussian blur", _BLUR, "blur"),
    _corruption(
        "spatter", "spatter", "water or mud on the lens", _COVER, "weather", "occlusion", random=True
    ),
    _corruption("saturate", "colour", "faded or garish colours", "hues and shapes stay", "colour"),
)

NATURAL = (
    _image(
        "luminosity",
        "light",
        Levels("relative change of pixel values; -0.3 is 30% darker", (-0.1, -0.3, -0.5, -0.7), low=-1),
        "a change of exposure",
        _LIGHT,
        "lighting",
    ),
    _image(
        "gamma",
        "light",
        Levels("exponent; above 1 is darker", (1.25, 1.5, 2, 3), neutral=1, low=0.01, high=100, ratio=True),
        "a change of gamma",
        _LIGHT,
        "lighting",
    ),
    _image(
        "contrast",
        "light",
        Levels("relative change of contrast; -0.3 is 30% less", (-0.2, -0.4, -0.6, -0.8), low=-1),
        "a change of contrast",
        _LIGHT,
        "lighting",
    ),
    _image(
        "gaussian_blur",
        "sensor",
        Levels("sigma in pixels", (0.5, 1, 2, 4), low=0, high=1000),
        "Gaussian blur",
        _BLUR,
        "blur",
    ),
    _image(
        "gaussian_noise",
        "sensor",
        Levels("standard deviation, where white is 1", (0.01, 0.02, 0.05, 0.1), low=0, high=1),
        "Gaussian noise",
        _NOISE,
        "sensor noise",
        random=True,
    ),
    _image(
        "rotation",
        "geometry",
        Levels("degrees", (2, 5, 10, 20), low=-180, high=180),
        "a tilt",
        "the same object, tilted; large angles turn a 6 into a 9",
        "geometry",
        random=True,
    ),
    _image(
        "translation",
        "geometry",
        Levels("share of the image's side", (0.02, 0.05, 0.1, 0.2), low=-1, high=1),
        "a shift",
        _VIEW,
        "geometry",
        random=True,
    ),
    _image(
        "scale",
        "geometry",
        Levels("magnification; below 1 is smaller", (0.9, 0.8, 0.65, 0.5), 1, low=0.01, high=100, ratio=True),
        "a change of size",
        _VIEW,
        "geometry",
        random=True,
    ),
    _image(
        "shear",
        "geometry",
        Levels("degrees", (2, 5, 10, 20), low=-80, high=80),
        "a slant",
        _VIEW,
        "geometry",
        random=True,
    ),
    _image(
        "perspective",
        "geometry",
        Levels("degrees by which the scene is turned away", (10, 20, 30, 45), low=-75, high=75),
        "an oblique view",
        _VIEW,
        "geometry",
        random=True,
    ),
    _image(
        "flip",
        "geometry",
        Levels(
            "the direction of the mirroring",
            ("horizontal",),
            neutral=None,
            choices=("horizontal", "vertical", "both", "none"),
            optional=True,
        ),
        "a mirror image",
        "a mirror changes digits, writing and anything with a left and a right",
        "geometry",
        preserves_label=False,
    ),
    _image(
        "crop",
        "geometry",
        Levels("share of the area cut away", (0.1, 0.2, 0.35, 0.5), low=0, high=0.99),
        "a tighter framing",
        _VIEW,
        "geometry",
        random=True,
    ),
    _image(
        "occlusion",
        "cover",
        Levels("share of the area under one patch", (0.02, 0.05, 0.1, 0.25), low=0, high=1),
        "a patch that hides part of the image",
        "the rest of the object stays visible, unless it is smaller than the patch",
        "occlusion",
        random=True,
    ),
    _image(
        "masking",
        "cover",
        Levels("share of the tiles hidden", (0.05, 0.1, 0.25, 0.5), low=0, high=1),
        "scattered hidden tiles",
        "the object shows between the hidden tiles",
        "occlusion",
        random=True,
    ),
    _image(
        "resolution",
        "sensor",
        Levels("share of the width and height kept", (0.75, 0.5, 0.35, 0.25), neutral=1, low=0.001, high=1),
        "a lower resolution",
        _DETAIL,
        "resolution",
    ),
    _image(
        "jpeg",
        "sensor",
        Levels("JPEG quality; 100 is uncompressed", (90, 70, 50, 30, 10), 100, low=1, high=100, whole=True),
        "JPEG compression",
        _DETAIL,
        "compression",
    ),
    _image(
        "drop_channel",
        "light",
        Levels(
            "the channel that is lost",
            ("red", "green", "blue"),
            neutral=None,
            choices=("red", "green", "blue", "none"),
        ),
        "a lost colour channel",
        "shapes stay, but a label that depends on colour may not",
        "colour",
        preserves_label=False,
    ),
)

ALGORITHMS: tuple[Algorithm, ...] = CORRUPTIONS + NATURAL
