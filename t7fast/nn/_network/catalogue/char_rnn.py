"""The layers of karpathy's char-rnn, and of word-rnn and other forks. Their cells are plain nngraph graphs."""

from .entry import Entry, in_place_if_set

ONE_HOT = Entry("OneHot", fields=("outputSize",))
# Oxford's practical on LSTMs, which char-rnn began from.
EMBEDDING = Entry("Embedding", fields=("outputSize", "weight"))
GLOVE_EMBEDDING = Entry("GloVeEmbedding", "GloVeEmbeddingFixed", fields=("word2idx", "weight"))
FIXED_LOOKUP_TABLE = Entry("LookupTableFixed")
SHARED_DROPOUT = Entry("nn.SharedDropout", fields=("p",), flow=in_place_if_set)
