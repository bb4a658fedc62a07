"""Layers that draw noise. texture_nets' do so in evaluation too."""

from .entry import Entry, Flow

WHITE_NOISE = Entry("nn.WhiteNoise", fields=("mean", "std"))
NOISE_FILL = Entry("nn.NoiseFill")
NOISE_PLANES = Entry("nn.GenNoise", fields=("num_planes",))
# The class of that name in the models that were published with the paper.
EARLY_NOISE_FILL = Entry("nn.GenNoise", flow=Flow.IN_PLACE)
