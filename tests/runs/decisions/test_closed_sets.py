import numpy as np

from made_runs.decisions.hierarchy import Hierarchy


def test_a_closed_set_is_what_its_most_specific_labels_propagate_to(release):
    labels, hierarchy = list(release.taxonomy), Hierarchy(list(release.taxonomy), release.taxonomy)
    chosen = np.array([np.isin(labels, own) for own in (["E120203", "E1202"], ["E1202"], ["E0116"], [])])
    assert [np.array(labels)[row].tolist() for row in hierarchy.closed(chosen)] == [
        ["E12", "E1202", "E120203"],
        ["E03", "E12", "E1202"],
        ["E01", "E0116", "E23", "E2330"],
        [],
    ]
