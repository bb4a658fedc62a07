"""Layers that draw noise. texture_nets' do so in evaluation too."""

from .entry import Entry, Flow

WHITE_NOISE = Entry("nn.WhiteNoise", fields=("mean", "std"))
NOISE_FILL = Entry("nn.NoiseFill")
# online-neural-doodle's class of that name, which appends its noise.
MASK_NOISE = Entry("nn.NoiseFill", fields=("n_colors", "num_mask_noise_times", "num_noise_channels"))
NOISE_PLANES = Entry("nn.GenNoise", fields=("num_planes",))
# The class of that name in the models that were published with the paper.
EARLY_NOISE_FILL = Entry("nn.GenNoise", flow=Flow.IN_PLACE)
