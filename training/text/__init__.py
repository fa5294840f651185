"""Matching of texts, which the CPU model and prompting share: words, label terms and nearest neighbours."""
