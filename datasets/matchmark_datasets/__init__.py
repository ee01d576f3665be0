"""Bundled data, downloads, generators and adversarial ad instances."""

import matchmark as mm
lazy from matchmark_datasets.ad_instances import INSTANCES
lazy from matchmark_datasets.impressions import Impressions
lazy from matchmark_datasets.ml_small import MlSmall
lazy from matchmark_datasets.movielens import RELEASES
lazy from matchmark_datasets.synthetic import Synthetic


@mm.hookimpl
def matchmark_datasets() -> list[type[mm.DataSource]]:
    return [MlSmall, *RELEASES, Synthetic]


@mm.hookimpl
def matchmark_ad_instances() -> list[type[mm.AdInstance]]:
    return [*INSTANCES, Impressions]
