"""From users' files to an index of samples, and to blocks of inputs on demand."""

from rsweep.data.classes import guess_task, resolve_labels
from rsweep.data.index import index_data
from rsweep.data.names import imagenet_classes
from rsweep.data.shifts import index_shift
from rsweep.data.slices import add_slice_columns
from rsweep.data.types import Classes, ColumnProfile, Dataset, Framing, Loaded, Reader
from rsweep.data.values import read_values

__all__ = [
    "Classes",
    "ColumnProfile",
    "Dataset",
    "Framing",
    "Loaded",
    "Reader",
    "add_slice_columns",
    "guess_task",
    "imagenet_classes",
    "index_data",
    "index_shift",
    "read_values",
    "resolve_labels",
]
