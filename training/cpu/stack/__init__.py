"""The CPU model: stacking, in which one small network for all labels scores each candidate label from its features.

`features` computes the network's inputs, `folds` trains it, and `label_sets` turns its probabilities into labels.
`model` puts these together, and `storage` saves and loads them.
"""
