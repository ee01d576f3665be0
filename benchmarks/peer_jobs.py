"""Run one job in the peers' environment, for peers.py, and print timings and scores as JSON.

python peer_jobs.py JOB DIRECTORY CORES

Each job imports its own libraries, outside its timed steps. The peers' Python may predate 3.15.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

JOB, DIRECTORY, CORES = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
TOP_K = 10 if JOB.endswith("10m") else 20
seconds: dict[str, float] = {}


@contextmanager
def time_step(step):
    started = time.perf_counter()
    yield
    seconds[step] = time.perf_counter() - started


def read_split():
    import pandas as pd

    return pd.read_csv(DIRECTORY / "train.csv"), pd.read_csv(DIRECTORY / "test.csv")


def compute_rmse(predicted, truth):
    return float(((predicted.clip(1, 5) - truth) ** 2).mean() ** 0.5)


def compute_ndcg(rankings, test, k=10):
    """nDCG@k as matchmark defines it, from each user's list of item ids."""
    discount = 1 / np.log2(np.arange(2, k + 2))
    relevant = test[test.rating >= 4].groupby("user").item.agg(set)
    gains = [
        sum(d for d, item in zip(discount, rankings[user], strict=False) if item in items)
        / discount[: len(items)].sum()
        for user, items in relevant.items()
    ]
    return float(np.mean(gains))


def build_surprise_models():
    import surprise

    def build_knn(user_based):
        options = {"name": "pearson_baseline", "user_based": user_based}
        return surprise.KNNBaseline(sim_options=options, verbose=False)

    models = [surprise.BaselineOnly(verbose=False), build_knn(False), build_knn(True)]
    return [*models, surprise.SVD(random_state=0)]


def run_surprise_split():
    import surprise
    from joblib import Parallel, delayed
    from surprise.model_selection import PredefinedKFold

    def load_split():
        reader = surprise.Reader(line_format="user item rating", sep=",", skip_lines=1)
        files = [(str(DIRECTORY / "train.csv"), str(DIRECTORY / "test.csv"))]
        return next(PredefinedKFold().split(surprise.Dataset.load_from_folds(files, reader)))

    def evaluate_model(model):
        train, test = load_split()
        return float(surprise.accuracy.rmse(model.fit(train).test(test), verbose=False))

    # Each process reads the files itself, which is faster than pickling the data. Slowest first.
    models, order = build_surprise_models(), [2, 1, 3, 0]
    scores = Parallel(CORES)(delayed(evaluate_model)(models[index]) for index in order)
    return [score for _, score in sorted(zip(order, scores, strict=True))]


def run_surprise_folds():
    import surprise
    from surprise.model_selection import KFold, cross_validate

    data = surprise.Dataset.load_from_file(str(DIRECTORY / "u.data"), surprise.Reader("ml-100k"))
    folds = KFold(5, random_state=0)
    runs = [cross_validate(m, data, ["rmse"], folds, n_jobs=CORES) for m in build_surprise_models()]
    return [float(run["test_rmse"].mean()) for run in runs]


def run_lenskit_knn(side, ranking, sample=None):
    """With `sample`, rank for that many users, and extrapolate the time to all users."""
    from lenskit import batch, knn
    from lenskit.data import ItemListCollection, from_interactions_df
    from lenskit.pipeline import predict_pipeline, topn_pipeline

    train, test = read_split()
    ids = {"user": "user_id", "item": "item_id"}
    data = from_interactions_df(train.rename(columns=ids))
    scorer = (knn.ItemKNNScorer if side == "item" else knn.UserKNNScorer)(max_nbrs=40)
    pipeline = topn_pipeline(scorer, n=10) if ranking else predict_pipeline(scorer)
    with time_step("fit"):
        pipeline.train(data)
    if ranking:
        all_users = test[test.rating >= 4].user.drop_duplicates()
        users = all_users.sample(sample, random_state=0) if sample else all_users
        with time_step("rank"):
            rankings = batch.recommend(pipeline, users.tolist(), 10, n_jobs=CORES)
        seconds["rank"] *= len(all_users) / len(users)
        rankings = {key[0]: items.ids() for key, items in rankings.items()}
        return [compute_ndcg(rankings, test[test.user.isin(users)])]
    pairs = ItemListCollection.from_df(test.rename(columns=ids), "user_id")
    with time_step("predict"):
        predicted = batch.predict(pipeline, pairs, n_jobs=CORES)
    predicted = predicted.to_df()
    return [compute_rmse(predicted.score, predicted.rating)]


def run_cornac_mf():
    import cornac

    train, test = read_split()
    data = cornac.data.Dataset.from_uir(list(train.itertuples(index=False)))
    # No seed: with one, Cornac uses a single thread.
    model = cornac.models.MF(
        k=100, max_iter=20, learning_rate=0.005, lambda_reg=0.02, num_threads=CORES
    )
    with time_step("fit"):
        model.fit(data)
    users, items = test.user.map(data.uid_map), test.item.map(data.iid_map)
    known = (users.notna() & items.notna()).to_numpy()
    u, i = users[known].to_numpy(int), items[known].to_numpy(int)
    predicted = np.full(len(test), float(model.global_mean))
    predicted[known] += model.u_biases[u] + model.i_biases[i]
    predicted[known] += (model.u_factors[u] * model.i_factors[i]).sum(axis=1)
    return [compute_rmse(predicted, test.rating)]


def to_binary_matrix(frame, shape):
    from scipy import sparse

    return sparse.csr_matrix((np.ones(len(frame), np.float32), (frame.user, frame.item)), shape)


def fit_als(seen):
    from implicit.cpu.als import AlternatingLeastSquares

    with limit_blas_threads(1):  # as the library advises
        # Its alpha is the whole confidence, which matchmark writes as 1 + alpha.
        model = AlternatingLeastSquares(64, 50, 4, iterations=15, num_threads=CORES, random_state=0)
        with time_step("fit"):
            model.fit(seen, show_progress=False)
    return model


def run_implicit_als():
    from implicit.evaluation import ranking_metrics_at_k

    train, test = read_split()
    shape = (train.user.max() + 1, max(train.item.max(), test.item.max()) + 1)
    seen, relevant = to_binary_matrix(train, shape), to_binary_matrix(test[test.rating >= 4], shape)
    model = fit_als(seen)
    with limit_blas_threads(CORES), time_step("evaluate"):
        ranking_metrics_at_k(model, seen, relevant, 10, show_progress=False, num_threads=CORES)
    return [compute_ndcg(model.recommend(np.arange(shape[0]), seen, 10)[0], test)]


def rank_implicit_als(seen):
    model = fit_als(seen)
    with limit_blas_threads(CORES), time_step("rank"):
        return model.recommend(np.arange(seen.shape[0]), seen, TOP_K)[0]


def run_on_ratings(rank, *arguments):
    """Return the nDCG of `rank` over all users. Unused ids would only enlarge its matrices."""
    train, test = read_split()
    items, columns = np.unique(train.item, return_inverse=True)
    seen = to_binary_matrix(train.assign(item=columns), (train.user.max() + 1, len(items)))
    rankings = [items[ranking] for ranking in rank(seen, *arguments)]
    return [compute_ndcg(rankings, test.assign(rating=5) if JOB.endswith("10m") else test, TOP_K)]


def limit_blas_threads(count):
    from threadpoolctl import threadpool_limits

    return threadpool_limits(count, "blas")


def rank_unseen(seen, score_users):
    """Rank blocks of users on every core, which is faster than the peers' per-user calls."""

    def rank_block(start):
        users = slice(start, start + 128)
        scores = score_users(users)
        scores[seen[users].nonzero()] = -np.inf
        top = np.argpartition(scores, -TOP_K)[:, -TOP_K:]
        return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1)

    with ThreadPoolExecutor(CORES) as pool:
        return np.vstack(list(pool.map(rank_block, range(0, seen.shape[0], 128))))


def rank_irspack_ease(seen):
    from irspack import DenseSLIMRecommender

    with limit_blas_threads(CORES), time_step("fit"):
        model = DenseSLIMRecommender(seen, reg=500).learn()
    with time_step("rank"):  # its own scoring is in float64, and converts W for every block
        weights = np.ascontiguousarray(model.W)
        return rank_unseen(seen, lambda users: seen[users] @ weights)


def to_cornac_dataset(seen):
    import cornac

    pairs, ids = seen.tocoo(), [{n: n for n in range(size)} for size in seen.shape]
    return cornac.data.Dataset(*seen.shape, *ids, (pairs.row, pairs.col, pairs.data))


def rank_cornac_ease(seen):
    import cornac

    data = to_cornac_dataset(seen)
    with limit_blas_threads(CORES), time_step("fit"):
        model = cornac.models.EASE(lamb=500, posB=False, verbose=False).fit(data)
    with time_step("rank"):
        return rank_unseen(seen, lambda users: seen[users] @ model.B)


def rank_cornac_bpr(seen):
    import cornac

    data = to_cornac_dataset(seen)
    model = cornac.models.BPR(
        k=64, max_iter=100, learning_rate=0.025, lambda_reg=0.01, num_threads=CORES
    )
    with time_step("fit"):
        model.fit(data)
    p, q, biases = model.u_factors, model.i_factors, model.i_biases
    with limit_blas_threads(1), time_step("rank"):
        return rank_unseen(seen, lambda users: p[users] @ q.T + biases)


def rank_implicit_bpr(seen):
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    model = BayesianPersonalizedRanking(64, 0.01, 0.01, iterations=100, num_threads=CORES)
    with time_step("fit"):
        model.fit(seen, show_progress=False)
    with limit_blas_threads(1), time_step("rank"):
        return rank_unseen(seen, lambda users: model.user_factors[users] @ model.item_factors.T)


def run_myfm():
    import myfm
    from scipy import sparse

    train, test = read_split()
    shape = (train.user.max() + 1, max(train.item.max(), test.item.max()) + 1)
    rated = to_binary_matrix(train, shape).astype(float)

    def build_features(matrix):
        """Return each row's one-hot id and its normalized implicit feedback."""
        scale = sparse.diags(1 / np.sqrt(np.maximum(matrix.getnnz(axis=1), 1)))
        return sparse.hstack([sparse.identity(matrix.shape[0]), scale @ matrix], "csr")

    def build_blocks(frame):
        return [
            myfm.RelationBlock(frame.user.to_numpy(), build_features(rated)),
            myfm.RelationBlock(frame.item.to_numpy(), build_features(rated.T.tocsr())),
        ]

    model, groups = myfm.MyFMRegressor(32, random_seed=0), [*shape, *shape[::-1]]
    with time_step("fit"):
        ratings, blocks = train.rating.to_numpy(float), build_blocks(train)
        model.fit(None, ratings, X_rel=blocks, n_iter=100, n_kept_samples=95, group_shapes=groups)
    with time_step("predict"):
        predicted = model.predict(None, build_blocks(test), n_workers=CORES)
    return [compute_rmse(predicted, test.rating)]


def read_gowalla(name):
    import pandas as pd

    rows = [np.array(line.split(), int) for line in (DIRECTORY / f"{name}.txt").open()]
    users = np.repeat([row[0] for row in rows], [len(row) - 1 for row in rows])
    return pd.DataFrame({"user": users, "item": np.concatenate([row[1:] for row in rows])})


def run_on_gowalla(rank, *arguments):
    train = read_gowalla("train")
    rankings = rank(
        to_binary_matrix(train, (train.user.max() + 1, train.item.max() + 1)), *arguments
    )
    return [compute_ndcg(rankings, read_gowalla("test").assign(rating=5), TOP_K)]


def rank_implicit_cosine(seen):
    from implicit.nearest_neighbours import CosineRecommender, NearestNeighboursScorer

    def rank_block(users):
        """`recommend` slices the matrix for each user on one thread, so its scorer is used."""
        top = NearestNeighboursScorer(model.similarity).recommend
        rows = (slice(seen.indptr[user], seen.indptr[user + 1]) for user in users)
        return [
            top(np.array([0, r.stop - r.start], np.int32), seen.indices[r], seen.data[r], TOP_K)[0]
            for r in rows
        ]

    model, seen = CosineRecommender(K=101, num_threads=CORES), seen.astype(float)  # includes self
    with time_step("fit"):
        model.fit(seen, show_progress=False)
    with time_step("rank"), ThreadPoolExecutor(CORES) as pool:
        chunks = list(pool.map(rank_block, np.array_split(np.arange(seen.shape[0]), 4 * CORES)))
    return [items for chunk in chunks for items in chunk]


def rank_similaripy(seen, method):
    import similaripy

    options = {"verbose": False, "format_output": "csr", "num_threads": CORES}
    with time_step("fit"):  # one neighbour is the item itself
        if method == "cosine":
            weights = similaripy.cosine(seen.T, k=101, **options)
        else:
            weights = similaripy.rp3beta(seen.T, alpha=0.7, beta=0.3, k=1001, **options)
    with time_step("rank"):
        top = similaripy.dot_product(seen, weights, k=TOP_K, filter_cols=seen, **options)
    return [row.indices[np.argsort(-row.data)] for row in top]


def rank_irspack(seen, method):
    import irspack
    from irspack.utils.id_mapping import retrieve_recommend_from_score

    def rank_block(start):
        end = min(start + 64, seen.shape[0])
        if method == "popularity":  # it cannot score a block
            scores = model.get_score_remove_seen(np.arange(start, end))
        else:
            scores = model.get_score_remove_seen_block(start, end)
        return retrieve_recommend_from_score(scores, [], TOP_K, 1)

    with time_step("fit"):
        if method == "cosine":
            model = irspack.CosineKNNRecommender(seen, normalize=True, top_k=100, n_threads=CORES)
        elif method == "rp3beta":
            model = irspack.RP3betaRecommender(seen, 0.7, 0.3, 1000, n_threads=CORES)
        elif method == "ials":  # the confidence is alpha0 + the entry
            loss = {"alpha0": 1, "reg": 50, "nu": 0, "loss_type": "ORIGINAL"}
            model = irspack.IALSRecommender(3 * seen, 64, train_epochs=15, n_threads=CORES, **loss)
        else:
            model = irspack.TopPopRecommender(seen)
        model.learn()
        if method in ("cosine", "rp3beta"):
            model._W = model.W.tocsr()  # otherwise it is converted for every block
    with limit_blas_threads(1), time_step("rank"), ThreadPoolExecutor(CORES) as pool:
        blocks = list(pool.map(rank_block, range(0, seen.shape[0], 64)))
    return [[item for item, _ in row] for block in blocks for row in block]


JOBS = {
    "implicit-cosine": lambda: run_on_gowalla(rank_implicit_cosine),
    "similaripy-cosine": lambda: run_on_gowalla(rank_similaripy, "cosine"),
    "similaripy-rp3beta": lambda: run_on_gowalla(rank_similaripy, "rp3beta"),
    "irspack-cosine": lambda: run_on_gowalla(rank_irspack, "cosine"),
    "irspack-rp3beta": lambda: run_on_gowalla(rank_irspack, "rp3beta"),
    "surprise-split": run_surprise_split,
    "surprise-folds": run_surprise_folds,
    "lenskit-item": lambda: run_lenskit_knn("item", ranking=False),
    "lenskit-user": lambda: run_lenskit_knn("user", ranking=False),
    "lenskit-item-top": lambda: run_lenskit_knn("item", ranking=True),
    "lenskit-user-top": lambda: run_lenskit_knn("user", ranking=True),
    "cornac": run_cornac_mf,
    "implicit": run_implicit_als,
    "myfm": run_myfm,
    "irspack-ease": lambda: run_on_ratings(rank_irspack_ease),
    "cornac-ease": lambda: run_on_ratings(rank_cornac_ease),
    "cornac-bpr": lambda: run_on_ratings(rank_cornac_bpr),
    "implicit-bpr": lambda: run_on_ratings(rank_implicit_bpr),
    "irspack-popularity-10m": lambda: run_on_ratings(rank_irspack, "popularity"),
    "implicit-ials-10m": lambda: run_on_ratings(rank_implicit_als),
    "irspack-ials-10m": lambda: run_on_ratings(rank_irspack, "ials"),
    "irspack-ease-10m": lambda: run_on_ratings(rank_irspack_ease),
    "implicit-cosine-10m": lambda: run_on_ratings(rank_implicit_cosine),
    "similaripy-cosine-10m": lambda: run_on_ratings(rank_similaripy, "cosine"),
    "irspack-cosine-10m": lambda: run_on_ratings(rank_irspack, "cosine"),
    "similaripy-rp3beta-10m": lambda: run_on_ratings(rank_similaripy, "rp3beta"),
    "irspack-rp3beta-10m": lambda: run_on_ratings(rank_irspack, "rp3beta"),
    "lenskit-item-10m": lambda: run_lenskit_knn("item", ranking=True, sample=2000),
}

if __name__ == "__main__":
    scores = JOBS[JOB]()
    print(json.dumps({"scores": scores, "seconds": seconds}))
