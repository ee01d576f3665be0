"""The bundled recommenders."""

import matchmark as mm
lazy from matchmark_recommenders import averages, baseline, bellkor, cluster, hybrid, precomputed
lazy from matchmark_recommenders.content.content import Content
lazy from matchmark_recommenders.factors import bayes_mf, bpr, ials, mf, mf_bias, mf_time
lazy from matchmark_recommenders.linear import ease, graph_filter, rp3beta
lazy from matchmark_recommenders.neighbours import knn, learned_knn
lazy from matchmark_recommenders.non_personalised import Popularity, Random, Trending
lazy from matchmark_recommenders.repeat_baselines import PersonalFrequency, RecentItems
lazy from matchmark_recommenders.rerank.rerank import Rerank
lazy from matchmark_recommenders.sequential import rules


@mm.hookimpl
def matchmark_recommenders() -> list[type[mm.Recommender]]:
    """Return the model classes. Imports are lazy, so other commands do not load them."""
    return [
        Random,
        Popularity,
        Trending,
        PersonalFrequency,
        RecentItems,
        averages.GlobalMean,
        averages.UserMean,
        averages.ItemMean,
        Content,
        baseline.Baseline,
        cluster.Cluster,
        knn.UserKnn,
        knn.ItemKnn,
        knn.UserKnnBaseline,
        knn.ItemKnnBaseline,
        learned_knn.ItemKnnLearned,
        mf.Mf,
        mf_bias.MfBias,
        mf_time.MfTime,
        bellkor.Bellkor,
        bayes_mf.BayesMf,
        hybrid.Hybrid,
        ials.Ials,
        bpr.Bpr,
        ease.Ease,
        graph_filter.GraphFilter,
        rp3beta.Rp3beta,
        precomputed.FileLists,
        precomputed.FilePredictions,
        rules.Markov,
        rules.SequenceRules,
        Rerank,
    ]
