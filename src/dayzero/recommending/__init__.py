"""The parts of `Recommender`: its data, who is asked about, the lists, and its file."""
