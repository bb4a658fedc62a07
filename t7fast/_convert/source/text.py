"""Puts a network's source together."""

import textwrap
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ...nn._layers.containers import Graph
from ...nn._layers.recurrence import recall
from ...nn._network.carried import carry_state
from .construction import Construction
from .helpers import Helpers
from .recipes import own_tensors
from .spelling import Unwritable, call, function, is_name, literal
from .standard import Observation

_HEADING = '''"""A network converted from Torch7. Its weights are in the .pth file of the same name, beside this one.

{usage}
"""'''

_LOAD = '''def load(weights: str | Path | None = None) -> nn.Module:
    """The trained network, in {mode} mode."""
    model = build()
    weights = weights or Path(__file__).with_suffix(".pth")
    model.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    {modes}
    return model'''


def source_of(network: nn.Module, seen: Observation, example: str, takes_ids: bool) -> str:
    """`example` describes the input, and must hold no text from the file."""
    helpers = Helpers()
    for module, name in (("pathlib", "Path"), ("torch", ""), ("torch", "nn")):
        helpers.add_import(module, name)
    dtypes = {each.dtype for each in (*network.parameters(), *network.buffers()) if each.is_floating_point()}
    construction = Construction(network, seen, helpers, names_dtypes=len(dtypes) > 1)
    places = _places(network)
    changes = [f"model.to({dtype})" for dtype in dtypes if len(dtypes) == 1 and dtype != torch.float32]
    changes += [*_ties(places), *_freezing(places)]
    usage = [textwrap.fill(f"`load()` gives it as a module. It was checked on {example}.", 116)]
    if takes_ids:
        usage.append("Token ids count from 1.")
    if recall.__name__ in helpers:
        usage.append(
            f"Inside `with {helpers.name_of(carry_state)}():`, each call goes on from where the last one ended."
        )
    body = ['"""The network, without its trained weights."""', *construction.variables]
    if changes:
        body += [f"model = {construction.expression}", *changes, "return model"]
    else:
        body.append(f"return {construction.expression}")
    load = _LOAD.format(mode=_mode(network), modes="\n    ".join(_modes(places)))
    parts = [*helpers.definitions, *construction.definitions, function("build", [], "nn.Module", body), load]
    heading = _HEADING.format(usage="\n".join(usage))
    return "\n\n\n".join([f"{heading}\n\n{helpers.imports()}", *parts]) + "\n"


Places = dict[nn.Module, tuple[str, nn.Module | None]]  # An expression for each module, and its parent there.


def _places(network: nn.Module) -> Places:
    places: Places = {}
    pending: list[tuple[nn.Module, str, nn.Module | None]] = [(network, "model", None)]
    while pending:
        module, place, parent = pending.pop()
        if module not in places:
            places[module] = place, parent
            children = [(at, name, child) for at, (name, child) in enumerate(module._modules.items())]
            for at, name, child in reversed(children):
                if isinstance(module, Graph | nn.ModuleDict):
                    inner = f"{place}[{literal(name)}]"
                elif isinstance(module, nn.Sequential | nn.ModuleList):
                    inner = f"{place}[{at}]"
                else:
                    inner = _attribute(place, name)
                if child is not None:
                    pending.append((child, inner, module))
    return places


def _attribute(place: str, name: str) -> str:
    return f"{place}.{name}" if is_name(name) else f"getattr({place}, {literal(name)})"


def _ties(places: Places) -> Iterator[str]:
    """They come after the change of dtype, which would part a view from its base."""
    uses = [(place, *each) for module, (place, _) in places.items() for each in own_tensors(module).items()]
    firsts: dict[int, str] = {}  # By a tensor's id.
    bases: dict[int, tuple[str, Tensor]] = {}  # By the address of its memory.
    for place, name, tensor in sorted(uses, key=lambda use: not _fills_its_memory(use[2])):
        own = _attribute(place, name)
        value = firsts.setdefault(id(tensor), own)
        base_name, base = bases.setdefault(tensor.untyped_storage().data_ptr(), (own, tensor))
        if value == own and base is not tensor and tensor.numel():
            value = _view(base_name, base, tensor)
        if value != own:
            yield f"{own} = {value}" if is_name(name) else f"setattr({place}, {literal(name)}, {value})"


def _fills_its_memory(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes()


def _view(base_name: str, base: Tensor, tensor: Tensor) -> str:
    if not _fills_its_memory(base):
        raise Unwritable("some of its weights are parts of one larger tensor")
    if base.dim() == 2 and (tensor.shape, tensor.stride()) == (base.T.shape, base.T.stride()):
        view = f"{base_name}.detach().T"
    else:
        layout = [str(list(tensor.shape)), str(list(tensor.stride())), str(tensor.storage_offset())]
        view = call(f"{base_name}.detach().as_strided", layout)
    return f"nn.Parameter({view})" if isinstance(tensor, nn.Parameter) else view


def _freezing(places: Places) -> Iterator[str]:
    """One statement for each largest part that is wholly frozen."""
    frozen: set[nn.Module] = set()
    for module, (place, parent) in places.items():
        if parent in frozen:
            frozen.add(module)
        elif next(module.parameters(), None) is not None and not any(p.requires_grad for p in module.parameters()):
            frozen.add(module)
            yield f"{place}.requires_grad_(False)"
        else:
            names = [name for name, each in module.named_parameters(recurse=False) if not each.requires_grad]
            yield from (f"{_attribute(place, name)}.requires_grad_(False)" for name in names)


def _mode(module: nn.Module) -> str:
    return "train" if module.training else "eval"


def _modes(places: Places) -> Iterator[str]:
    for module, (place, parent) in places.items():
        if parent is None or parent.training != module.training:
            yield f"{place}.{_mode(module)}()"
