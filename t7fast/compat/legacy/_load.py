"""PyTorch 0.4.1's `load_lua`."""

from typing import Any

import torch

from ..._base.files import FilePath, Readable
from ..._format.classes import ClassSpec
from ..._objects.instances import TorchObject, fields, typename
from ...nn._network.fields import array, get, listed_modules
from ...nn._network.limits import WeightAllowance
from ...nn._network.problems import MALFORMED
from ...nn._network.weights import own_weights
from .._heuristics import HeuristicBuilder
from .._legacy_load import build, refuse_classes, scan
from ._classes import CLASSES, Fields, Unported, blank
from ._view import AFTER_BATCH_AXIS, PortedObject


def load_lua(
    filename: FilePath | Readable,
    list_heuristic: bool = True,
    int_heuristic: bool = True,
    unknown_classes: bool = False,
    long_size: int | None = None,
) -> Any:
    """A file's contents as PyTorch 0.4.1 gave them, with axes and indices that count from 0.

    A class that it lacked is an error unless `unknown_classes` is true. `long_size` is detected unless it is given.
    """
    document = scan(filename, long_size)
    root, instances = build(document, _Builder(document.directory, "utf-8", list_heuristic, int_heuristic))
    if not unknown_classes:
        refuse_classes(document, (typename(each) for each in instances if isinstance(each, Unported)))
    _upgrade([each for each in instances if isinstance(each, PortedObject)])
    return root


class _Builder(HeuristicBuilder):
    def new_instance(self, spec: ClassSpec, version: float) -> Any:
        instance = blank(spec.name)
        instance.__t7_version__ = version
        return instance

    def new_fields(self, instance: TorchObject) -> dict[Any, Any]:
        table = Fields() if isinstance(instance, Unported) else {}
        instance.__setstate__((instance.__t7_version__, table, None))
        return table


def _upgrade(instances: list[PortedObject]) -> None:
    """Bring old layers up to date, as Torch7 also does when it reads them."""
    old = [each for each in instances if each.__t7_version__ < 2]
    _replace_running_std([each for each in old if isinstance(each, CLASSES["nn.BatchNormalization"])])
    for layer in old:
        if typename(layer) == "nn.GradientReversal":
            layer["lambda"], layer.__t7_version__ = 1, 2
    for layer in instances:
        if typename(layer) == "nn.SpatialDivisiveNormalization":
            _mark_replicate(get(layer, "meanestimator"), -1)
            _mark_replicate(get(layer, "stdestimator"), -2)


def _replace_running_std(layers: list[PortedObject]) -> None:
    stored = [(layer, values) for layer in layers if (values := array(layer, "running_std")) is not None]
    allowance = WeightAllowance()
    allowance.add(values for _, values in stored)
    for layer, _ in stored:
        try:
            variance = own_weights(layer)["running_var"]
        except MALFORMED:  # It still loads, and a forward pass reports the fault.
            continue
        allowance.take([variance])
        layer["running_var"], layer.__t7_version__ = torch.from_numpy(variance), 2
        fields(layer).pop("running_std", None)


def _mark_replicate(estimator: Any, position: int) -> None:
    for layer in listed_modules(estimator)[position:][:1]:
        if isinstance(layer, CLASSES["nn.Replicate"]):
            layer.__t7_extras__ = {**(layer.__t7_extras__ or {}), AFTER_BATCH_AXIS: True}
