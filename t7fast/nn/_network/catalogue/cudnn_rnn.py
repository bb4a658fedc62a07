"""cudnn.torch's recurrent layers, which keep all their weights in one vector."""

from .entry import Entry

# The subclasses only set `mode` and `bidirectional`, and users set those on cudnn.RNN too.
RNN = Entry("cudnn.RNN", "cudnn.RNNReLU", "cudnn.RNNTanh", "cudnn.LSTM", "cudnn.BLSTM", "cudnn.GRU", "cudnn.BGRU")
