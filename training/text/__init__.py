"""Matching of texts, which the CPU model and prompting share: words, label terms and nearest neighbours."""

__all__ = ["label_match", "names", "neighbours", "stop_words", "strict_match", "words"]
