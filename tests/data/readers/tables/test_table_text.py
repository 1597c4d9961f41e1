"""Text files as people and spreadsheets save them."""

import gzip

import pytest

from satg_scale.errors import InputError

EDGES = "source,target\na1,b2\nb2,c3\n"
NODES = "id,size,town,label\na1,1.5,Köln,x\nb2,2,Graz #2,y\nc3,-3,Köln,\n"
PAIRS = [("a1", "b2"), ("b2", "c3")]

SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 1),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n  \n"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: text.replace("a1", '"a1"').replace("Köln", ' "Köln"'),
    "aligned quotes": lambda text: text.replace(",Köln", ',   "Köln"'),
    "header case": lambda text: text.replace("source", "SOURCE").replace("id", "Id"),
    "comments": lambda text: "# id, source, target\n" + text.replace("\nb2", "\n# a, b\nb2"),
    "title": lambda text: "Export of March,,\nMade on,2024-03-01\n\n" + text,
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "header again": lambda text: text.replace("\nb2", "\n" + text.split("\n")[0] + "\nb2"),
}


@pytest.mark.parametrize("change", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_reads_as_the_clean_one(read, change):
    graph = read(change(EDGES), change(NODES))
    assert (graph.edges, graph.labels) == (PAIRS, ["x", "y", None])
    assert graph.features == {
        "size": [1.5, 2, -3],
        "town=Graz #2": [0, 1, 0],
        "town=Köln": [1, 0, 1],
        "town (other)": [0, 0, 0],
    }


@pytest.mark.parametrize(
    "edges",
    [
        "1,2\n2,3",
        "# Directed graph\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n",
        "% sym\n  1   2 0.5\n2\t3 0.7 \n",
        "node_1,node_2\n1,2\n2,3\n",
        ",0,1\n0,1,2\n1,2,3\n",
        "#Nodes: 3\n#From To\n1 2\n2 3\n",
        "payer,payee,\n1,2\n2,3\n",
        "payer,payee\n1,2,\n2,3,\n",
        "Export\nMade on,2024-03-01\npayer,payee,note\n1,2,\n2,3,\n",
    ],
)
def test_edge_lists_with_and_without_a_header(read, edges):
    assert read(edges).edges == [("1", "2"), ("2", "3")]


def test_a_doubtful_first_row_is_settled_by_the_nodes_or_the_option(read):
    rows, pairs = "ann,bob\ncy,di\n", [("ann", "bob"), ("cy", "di")]
    with pytest.raises(InputError, match=r"'ann', 'bob'.*--edge-header"):
        read(rows)
    assert read(rows, edge_header="no").edges == pairs
    assert read(rows, edge_header="yes").edges == pairs[1:]
    nodes = "id\nann\nbob\ncy\ndi\n"
    assert read(rows, nodes).edges == read("payer,payee\n" + rows, nodes).edges == pairs


def test_a_header_below_a_title_that_resembles_an_edge_needs_its_names(read):
    edges = "Made on,2024-03-01\npayer,payee\n1,2\n2,3\n"
    with pytest.raises(InputError, match=r"'payer', 'payee' on line 2.*--source-column"):
        read(edges)
    assert read(edges, source_column="payer", target_column="payee").edges == [
        ("1", "2"),
        ("2", "3"),
    ]
    assert len(read(edges, edge_header="no").edges) == 4


def test_two_separators_that_both_fit_are_settled_by_the_header_or_the_option(read):
    rows, pairs = "u|1,u|2\nu|2,u|3\n", [("u|1", "u|2"), ("u|2", "u|3")]
    with pytest.raises(InputError, match=r"any of '\|', ','.*--separator"):
        read(rows)
    assert read(rows, separator=",").edges == read("payer,payee\n" + rows).edges == pairs


def test_a_missing_id_column_is_reported_with_the_real_names(read):
    with pytest.raises(InputError, match="it has 'Id', 'title', 'genres'"):
        read(nodes="Id,title,genres\n1,a,A|B\n2,b,A|B|C\n3,c,B|C\n", id_column="movieId")


def test_a_cell_that_says_id_is_no_header(read):
    assert read(nodes="node_id,kind\n1,id\n2,name\n").ids == ["1", "2"]


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (['"Never again', "b", 'A screen of 27"'], None),
        (['"Green" roofs', "b", "c"], None),
        (['"a\nb"', '"c\td"', "e"], ["a\nb", "c\td", "e"]),
    ],
)
def test_a_tab_separated_file_keeps_its_rows_whether_or_not_it_quotes(read, written, labels):
    nodes = "id\tlabel\tx\n" + "".join(f"{i}\t{cell}\t1\n" for i, cell in enumerate(written))
    assert read(nodes=nodes).labels == (labels or written)


def test_gzip_is_read_and_a_cut_one_is_named(read, tmp_path):
    path = tmp_path / "edge.csv.gz"
    path.write_bytes(gzip.compress(EDGES.encode()))
    assert read(path).edges == PAIRS
    whole = gzip.compress((EDGES + "a1,b2\n" * 10**6).encode())
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"edge\.csv\.gz is cut short"):
        read(path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_option(read, encoding):
    tables = EDGES.encode(encoding), NODES.encode(encoding)
    with pytest.raises(InputError, match=r"nodes\.csv .*--text-encoding"):
        read(*tables)
    assert "town=Köln" in read(*tables, text_encoding=encoding).features


def test_a_quoted_cell_holds_separators_quotes_and_line_breaks(read):
    graph = read(nodes='id,"say ""x"", it\'s"\n"a,1","p\nq"\n')
    assert (graph.ids, graph.metadata.features[0]) == (["a,1"], 'say "x", it\'s=p\nq')


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("# note\nid,x\na,1\n\nb,2,5\n", r"nodes\.csv: line 5 has too many cells"),
        ("id,x\na,1\nb\n", "line 3 has too few cells"),
        ('id,x\na,"1\nb,2\n', "line 2 has a quote that is not closed"),
        ("id,x\na," + "x" * 6 * 2**20 + "\n", "over 4 MiB"),
        ("id,x\na," + "x" * 2 * 2**20 + "\n", "over 1 MiB"),
        ("\n", "is empty"),
    ],
    ids=range(6),
)
def test_a_broken_file_is_refused_with_its_line(read, nodes, message):
    with pytest.raises(InputError, match=message):
        read(nodes=nodes)


def test_a_fault_far_into_a_file_is_named_too(read):
    with pytest.raises(InputError, match=r"edges\.csv: line 100002 has too few"):
        read("source,target\n" + f"a1,{'b2':>90}\n" * 100_000 + "a1\n", NODES)


def test_a_row_named_total_is_refused(read):
    with pytest.raises(InputError, match="node 'Total' has no edge"):
        read(EDGES, NODES + "Total,0.5,,\n")


def test_a_quoted_cell_may_end_in_a_line_break(read):
    graph = read(nodes='id,note\n2,"abc\n"\n"",""\n3,abc\n')
    assert graph.ids == ["2", "3"] and graph.features["note=abc"] == [1, 1]


def test_a_header_that_resembles_the_ids_below_it_is_not_taken_for_an_edge(read):
    edges = "user1,user2\nuser10,user11\nuser11,user12\n"
    with pytest.raises(InputError, match="--edge-header"):
        read(edges)
    assert len(read(edges, "id\nuser10\nuser11\nuser12\n").edges) == 2
    assert len(read(edges + "user2,user10\n").edges) == 4
