"""Item features as sparse vectors: Boolean flags, weighted numbers and TF-IDF words."""

import numpy as np
import scipy  # loads scipy.sparse lazily
lazy from sklearn.feature_extraction.text import CountVectorizer

import matchmark as mm


def build_item_profiles(
    features: mm.Features, number_weight: float, text_weight: float
) -> tuple[mm.Rows, list[str]]:
    """Return a row for each item, without explicit zeros, and the column names."""
    names = [*features.flag_names, *features.number_names]
    numbers = scipy.sparse.csr_array(number_weight * _compute_z_scores(features.numbers))
    blocks = [features.flags.to_scipy(len(features.flag_names)), numbers]
    if text_weight and any(features.texts):
        tf_idf, words = _compute_tf_idf(features.texts)
        blocks.append(text_weight * tf_idf)
        names += [f'the word "{word}"' for word in words]
    matrix = scipy.sparse.hstack(blocks, format="csr", dtype=np.float64).tocoo()
    matrix.eliminate_zeros()
    return mm.Rows.from_sorted(matrix.row, matrix.col, matrix.data, matrix.shape[0]), names


def _compute_z_scores(numbers: mm.Floats) -> mm.Floats:
    """Standardise each column, so that its unit is irrelevant. Missing values become 0."""
    masked = np.ma.masked_invalid(numbers)
    std = masked.std(axis=0)
    return ((masked - masked.mean(axis=0)) / std * (std > 1e-12 * np.abs(masked))).filled(0.0)


def _compute_tf_idf(texts: tuple[str, ...]) -> tuple[scipy.sparse.csr_array, list[str]]:
    """Return count / max count in the text x log2(texts / texts with the word), and the words.

    One common factor scales the vectors to a root mean square norm of 1.
    """
    vectorizer = CountVectorizer()
    if not any(map(vectorizer.build_tokenizer(), texts)):
        return scipy.sparse.csr_array((len(texts), 0)), []
    counts = vectorizer.fit_transform(texts).tocoo()
    max_counts = counts.max(axis=1).toarray().ravel()
    idf = np.log2(len(texts) / np.bincount(counts.col))
    values = counts.data / max_counts[counts.row] * idf[counts.col]
    values /= np.sqrt(np.sum(values**2) / np.count_nonzero(max_counts)) or 1.0
    words = list(vectorizer.get_feature_names_out())
    return scipy.sparse.csr_array((values, counts.coords), counts.shape), words
