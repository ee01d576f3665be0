"""Read bids, queries and graphs in the supported file formats."""

import gzip
import io

import pandas as pd
import pytest

import matchmark as mm
from matchmark.readers.ads.workloads import read_graph, read_workload
from support import build_reproducible_xlsx

BIDS = """\
advertiser,keyword,bid,budget,ctr
007,red shoes,0.5,1200,0.25
007,NA,1.25,,0.5
7,red shoes,2,30.5,1
7,"café, paris",0.1,30.5,0.125
"""
QUERIES = "red shoes\nNA\ncafé, paris\nnobody wants this\nred shoes\n"
FRAME = pd.read_csv(
    io.StringIO(BIDS), dtype={"advertiser": str}, keep_default_na=False, na_values=[""]
)


def read_bids(tmp_path, bids=BIDS, queries=QUERIES, name="bids.csv"):
    for path, content in ((tmp_path / name, bids), (tmp_path / "queries.txt", queries)):
        if callable(content):
            content(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_workload(tmp_path / name, tmp_path / "queries.txt")


def test_read_workload_parses_clean_files(tmp_path):
    workload = read_bids(tmp_path)
    market = workload.market
    assert (market.advertisers, market.budgets.tolist()) == (("007", "7"), [1200, 30.5])
    assert (market.bids.tolist(), market.click_rates.tolist()) == (
        [0.5, 2, 1.25, 0.1],
        [0.25, 1, 0.5, 0.125],
    )
    assert [market.keywords[query] for query in workload.queries] == QUERIES.splitlines()
    assert workload.n_unbid_queries == 1


@pytest.mark.parametrize(
    "variant",
    [
        {"bids": FRAME.to_csv(index=False, sep=";", decimal=",").encode("cp1252")},
        {"bids": FRAME.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16")},
        {
            "bids": FRAME.iloc[:, ::-1]
            .rename(columns={"bid": "Bid Value"})
            .assign(note="x")
            .to_csv()
        },
        {"bids": "\ufeffBids for May\n\n" + BIDS + "\n\n"},
        {"bids": BIDS.partition("\n")[2]},
        {"bids": BIDS.replace("0.5,1200,0.25", '$0.50,"$1,200.00",25%')},
        {"bids": FRAME.assign(ctr=100 * FRAME.ctr).rename(columns={"ctr": "CTR (%)"}).to_csv()},
        {"bids": gzip.compress(BIDS.encode(), mtime=0), "name": "bids.csv.gz"},
        {
            "bids": build_reproducible_xlsx(lambda file: FRAME.to_excel(file, index=False)),
            "name": "bids.xlsx",
        },
        {"bids": FRAME.to_parquet, "name": "bids.parquet"},
        {"bids": FRAME.to_json(orient="records", lines=True), "name": "bids.jsonl"},
        {"queries": ("Query\n" + QUERIES).replace("\n", " \r\n\r\n").encode("utf-16")},
        {"queries": pd.DataFrame({"query": QUERIES.splitlines(), "n": 1}).to_csv(index=False)},
    ],
)
def test_read_workload_is_independent_of_file_format(tmp_path, variant):
    assert read_bids(tmp_path, **variant).compute_hashes() == read_bids(tmp_path).compute_hashes()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.25", "-1.25", "row 3: the bid -1.25 is negative"),
        ("1.25", "", "row 3: the bid is missing"),
        ("1.25", "lots", "row 3: the bid 'lots' is not a number"),
        ("1.25", "0.0000001", "row 3: the bid .* has too many decimals"),
        ("1200", "", "row 2: the budget is missing"),
        ("1200", "-1", "row 2: the budget -1 is negative"),
        ("1200", "1e15", "row 2: the budget .* is too large"),
        ("0.1,30.5", "0.1,31", "row 5: the budget '31' differs from the 30.5"),
        (",0.125", ",12.5", "row 5: the click rate 12.5 is outside 0..1"),
        (",0.125", ",", "row 5: the click rate is missing"),
        ("007,NA", "007,red shoes", "row 3: '007' already bids on 'red shoes'"),
        (",0.125\n", ",0.125\nTotal,,3.85,1230.5,\n", "row 6: .*totals row"),
        ("007,NA,1.25,,", "007.,NA,1.25,1200,", "row 3: the advertiser '007.' looks like '007'"),
        ("budget", "money", "no column is named 'budget'"),
    ],
)
def test_invalid_bids_are_rejected_with_file_and_row(tmp_path, old, new, message):
    with pytest.raises(mm.InputError, match=f"bids.csv.*{message}"):
        read_bids(tmp_path, BIDS.replace(old, new))


def test_header_like_first_query_is_kept_if_it_has_bids(tmp_path):
    workload = read_bids(tmp_path, BIDS.replace("NA", "keywords"), "keywords\nred shoes\n")
    assert (len(workload.queries), workload.n_unbid_queries) == (2, 0)


GRAPH = "%%MatrixMarket matrix coordinate pattern general\n% note\n3 2 4\n1 2\n1 1\n3 2\n3 2\n"


@pytest.mark.parametrize("text", [GRAPH, "\ufeff" + GRAPH.replace("\n", "\r\n") + "\r\n"])
def test_read_graph_maps_rows_to_queries_and_columns_to_advertisers(tmp_path, text):
    (tmp_path / "g.mtx").write_bytes(text.encode())
    workload = read_graph(tmp_path / "g.mtx")
    market = workload.market
    assert list(zip(market.bid_keywords, market.bidders, strict=True)) == [(0, 0), (0, 1), (2, 1)]
    assert (market.budgets.tolist(), workload.queries.tolist()) == ([1, 1], [0, 1, 2])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "1 2\n",
        GRAPH[:-8],
        GRAPH.replace("1 2\n", "9 2\n"),
        GRAPH.replace("3 2 4", "3 2000000000 4"),
    ],
)
def test_read_graph_rejects_corrupt_file(tmp_path, text):
    (tmp_path / "g.mtx").write_text(text)
    with pytest.raises(mm.InputError, match=r"g\.mtx"):
        read_graph(tmp_path / "g.mtx")
