"""The LSTMs and GRUs of Element-Research's rnn and torch/rnn that keep all their gates in one matrix."""

from .entry import Entry

SEQ_LSTM = Entry("nn.SeqLSTM", "nn.SeqLSTMP", fields=("inputsize", "outputsize", "_remember"))
SEQ_GRU = Entry("nn.SeqGRU", fields=("gates", "_remember"))
STEP_LSTM = Entry("nn.StepLSTM", fields=("inputsize", "hiddensize", "outputsize"))
STEP_GRU = Entry("nn.StepGRU", fields=("inputsize", "outputsize"))
