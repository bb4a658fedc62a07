"""The layers of CRNN, deepspeech.torch and neuraltalk2. Each takes whole sequences, and starts them from zeros."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._network.fields import Layer, Unsupported, flag, listed_modules
from .containers import Container
from .registry import Context, converts
from .tables import as_table


class LstmLayer(nn.Module):
    """CRNN's LSTM, over a list of steps. Its unit goes from [input, cell, hidden] to [cell, hidden, output]."""

    def __init__(self, lstmUnit: nn.Module, hidden_size: int, reverse: bool) -> None:
        super().__init__()
        self.lstmUnit, self.hidden_size, self.reverse = lstmUnit, hidden_size, reverse

    def forward(self, steps: Sequence[Tensor]) -> list[Tensor]:
        first, outputs = as_table(steps)[0], []
        cell = hidden = first.new_zeros(first.shape[0], self.hidden_size)
        for x in steps[::-1] if self.reverse else steps:
            cell, hidden, output = self.lstmUnit([x, cell, hidden])
            outputs.append(output)
        return outputs[::-1] if self.reverse else outputs


@converts("nn.LstmLayer")
def lstm_layer(layer: Layer, context: Context) -> nn.Module:
    return LstmLayer(context.convert_children(layer)["lstmUnit"], layer["nHidden"], flag(layer, "reverse"))


class BiRnnJoin(nn.Module):
    """Takes a list of steps for each direction, and joins the two at each step."""

    def __init__(self, joinUnit: nn.Module) -> None:
        super().__init__()
        self.joinUnit = joinUnit

    def forward(self, directions: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        return [self.joinUnit(list(pair)) for pair in zip(*map(as_table, as_table(directions)), strict=True)]


@converts("nn.BiRnnJoin")
def bi_rnn_join(layer: Layer, context: Context) -> nn.Module:
    return BiRnnJoin(context.convert_children(layer)["joinUnit"])


class SharedParallelTable(nn.Module):
    """Applies one module to each step."""

    def __init__(self, unit: nn.Module) -> None:
        super().__init__()
        self.unit = unit

    def forward(self, steps: Sequence[Tensor]) -> list[Tensor]:
        return [self.unit(x) for x in as_table(steps)]


@converts("nn.SharedParallelTable")
def shared_parallel_table(layer: Layer, context: Context) -> nn.Module:
    return SharedParallelTable(context.convert_children(layer)["unit"])


class BatchBRNN(Container):
    """DeepSpeech's layer, for (time, batch, features). The modules before `unfold_at` see all steps as one batch."""

    unfold_at: int

    def forward(self, x: Tensor) -> Tensor:
        steps, batch, _ = x.shape
        for position, module in enumerate(self):
            x = module(torch.unflatten(x, 0, (steps, batch)) if position == self.unfold_at else x)
        return x


@converts("cudnn.BatchBRNN", "cudnn.BatchBRNNReLU")
def batch_brnn(layer: Layer, context: Context) -> nn.Module:
    """Torch7 resizes its two Views before each call, so the sizes in a file are only those of the last batch."""
    members = listed_modules(layer)
    unfolding = [position for position, member in enumerate(members) if member is layer["view_out"]]
    if len(unfolding) != 1 or members[0] is not layer["view_in"]:
        raise Unsupported("its modules do not start with its view_in and hold its view_out")
    modules = [context.convert_part(member) for member in members]
    modules[0], modules[unfolding[0]] = nn.Flatten(0, 1), nn.Identity()
    return BatchBRNN(modules, unfold_at=unfolding[0])


class CaptionModel(nn.Module):
    """neuraltalk2's language model. `core` makes one step: from [vector, *states] to [*states, log probabilities].

    It takes [images, words], of the shapes (batch, features) and (time, batch), where id 0 is padding. It gives the log
    probabilities after the image, after the start token and after each word, and zeros once every caption has ended.
    """

    def __init__(self, core: nn.Module, lookup_table: nn.Module, state_count: int, state_size: int, start: int) -> None:
        super().__init__()
        self.core, self.lookup_table = core, lookup_table
        self.state_count, self.state_size, self.start = state_count, state_size, start

    def forward(self, pair: Sequence[Tensor]) -> Tensor:
        images, words = as_table(pair)
        ids = nn.functional.pad(words, (0, 0, 1, 0), value=self.start)
        states, outputs = [images.new_zeros(images.shape[0], self.state_size)] * self.state_count, []
        for vectors in [images, *self.lookup_table(ids.clamp_min(1))]:
            *states, scores = self.core([vectors, *states])
            outputs.append(scores)
        has_ended = nn.functional.pad(ids.sum(1) == 0, (1, 0))
        return torch.stack(outputs).masked_fill(has_ended[:, None, None], 0)


@converts("nn.LanguageModel of neuraltalk2")
def caption_model(layer: Layer, context: Context) -> nn.Module:
    parts = context.convert_children(layer)
    sizes = 2 * layer["num_layers"], layer["rnn_size"], layer["vocab_size"] + 1
    return CaptionModel(parts["core"], parts["lookup_table"], *sizes)
