"""The CPU model: one small network, shared by all labels, weighs several kinds of evidence for each likely label."""
