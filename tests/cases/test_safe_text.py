"""No row of a text file is lost, merged or made up."""

import pandas as pd
import pytest
from cases import ratings, refusal, ring

import satg_scale
from satg_scale import cli

STRAY = {10: '"Never again says the mayor', 20: 'A screen of 27"'}


@pytest.fixture
def save(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def titled(titles, separator=","):
    """Return a label for each of the ring's nodes, with a title that is written as it stands."""
    rows = [("id", "title", "label")]
    rows += [(str(i), titles.get(i, "News"), "ab"[i % 2]) for i in range(60)]
    return "".join(separator.join(row) + "\n" for row in rows)


def labelled(**given):
    classes = satg_scale.plan(edges=ring(), **given)["classes"]
    return sum(each[part] for each in classes for part in ("train", "valid", "test"))


def edge_rows(**given):
    graph = satg_scale.plan(task="cluster", clusters=2, **given)["graph"]
    return graph["edges"] + graph["merged"] + graph["self_loops"]


def test_hashed_lines_among_spaced_rows_need_the_separator(save):
    edges = save("".join(f"u{i} u{i + 1}\n#t{i} #t{i + 1}\n" for i in range(100)))
    assert "--separator space" in refusal(edges=edges, task="cluster", clusters=2)
    assert edge_rows(edges=edges, separator="space") == 200


def test_a_hashed_row_above_numbers_is_no_title(save):
    rows = ring().to_csv(sep=" ", index=False, header=False)
    edges = save("#tag 7\n" + rows)
    assert "--separator space" in refusal(edges=edges, task="cluster", clusters=2)
    assert edge_rows(edges=edges, separator="space") == 121
    assert edge_rows(edges=save("#Nodes: 60\n#From To\n" + rows)) == 120


def test_a_wrong_id_column_is_answered_with_the_real_names(save):
    rows = "".join(f"{i},Film {i},Action|Drama|War|Comedy\n" for i in range(60))
    message = refusal(edges=ring(), nodes=save("Id,title,genres\n" + rows), id_column="movieId")
    assert "'Id', 'title', 'genres'" in message


@pytest.mark.parametrize("titles", [STRAY, {3: '"Green" roofs'}])
def test_stray_quotes_between_tabs_are_text(save, titles):
    text = titled(titles, "\t").replace("\n15\t", "\n# checked\n15\t")
    assert labelled(labels=save(text)) == 60


@pytest.mark.parametrize("separator", [",", ";", ", "])
def test_stray_quotes_do_not_merge_rows(save, separator):
    labels = save(titled(STRAY, separator))
    message = refusal(edges=ring(), labels=labels)
    assert '"Never again' in message and "--no-quotes" in message
    assert labelled(labels=labels, quotes=False) == 60


def test_stray_quotes_are_found_among_quoted_cells(save):
    titles = STRAY | {5: '"Rain, then sun"'}
    assert "double its own quote" in refusal(edges=ring(), labels=save(titled(titles)))
    titles |= {i: '"' + STRAY[i].replace('"', '""') + '"' for i in STRAY}
    assert labelled(labels=save(titled(titles))) == 60


def test_the_command_line_turns_quotes_off(save, capsys):
    edges, labels = save(ring().to_csv(index=False), "edges.csv"), save(titled({3: '"Green" a'}))
    command = ["plan", "--edges", str(edges), "--labels", str(labels)]
    assert cli.main(command) != 0
    assert "--no-quotes" in capsys.readouterr().err
    assert cli.main([*command, "--no-quotes"]) == 0


def test_cells_of_several_lines_are_not_taken_for_rows(save):
    rows = "".join(f'{i},"{i % 2} Main St\nSpringfield, IL"\n' for i in range(60))
    assert labelled(labels=save("id,label\n" + rows), task="classify") == 60


def test_a_cell_keeps_lines_that_resemble_comments_or_the_header(save):
    cells = ["Notes\n# one\n,,\n```\nid,note,label\nend", "Notes\n# two\nend"]
    note = "word " * 600  # The file is then copied in several blocks.
    rows = "".join(f'{i},"{note}\n{note}","{cells[i % 2]}"\n' for i in range(60))
    plan = satg_scale.plan(edges=ring(), labels=save("id,note,label\n" + rows), task="classify")
    assert [each["class"] for each in plan["classes"]] == cells


def test_a_markdown_fence_is_no_node(save):
    nodes = save("```csv\nid\n" + "".join(f"{i}\n" for i in range(60)) + "```\n")
    assert (
        satg_scale.plan(edges=ring(), nodes=nodes, task="cluster", clusters=2)["graph"]["nodes"]
        == 60
    )


def test_rows_above_the_header_are_not_skipped_as_titles(save):
    header, *rows = titled({}).splitlines(keepends=True)
    labels = save("".join([*rows[:3], header, *rows[3:]]))
    assert "Move the header to the top" in refusal(edges=ring(), labels=labels)
    assert labelled(labels=save(titled({}))) == 60


def test_an_edge_that_spells_a_header_hides_no_edges(save):
    edges = save("of,the\nin,a\nfrom,to\nto,be\nbe,of\n")
    assert "--edge-header no" in refusal(edges=edges, task="cluster", clusters=2)
    assert edge_rows(edges=edges, edge_header="no") == 5


def test_titles_are_skipped_with_a_note(save):
    labels = save("Report of March,,\nMade on,2024-03-01,\nKey,Text,Outcome\n" + titled({}))
    plan = satg_scale.plan(edges=ring(), labels=labels)
    assert "skipped title lines: 3, such as 'Report of March,,'" in " ".join(plan["notes"])
    assert "lines" not in " ".join(plan["warnings"])


@pytest.mark.parametrize("options", [{}, {"separator": "::"}])
def test_double_colons_separate(save, options):
    edges = save("".join(f"{a}::{b}::5\n" for a, b in ring().to_numpy()))
    assert edge_rows(edges=edges, **options) == 120


def test_a_header_with_too_few_names_is_named_as_the_cause(save):
    header = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features"
    pairs = enumerate(ratings().sample(frac=1, random_state=0).to_numpy())
    rows = "".join(f"{user},{item},{n}.0,1,0.1,-0.0,0.3,0.0\n" for n, (user, item) in pairs)
    message = refusal(edges=save(f"{header}\n{rows}"), task="link", time_column="timestamp")
    assert "has 5 names, and the rows have 8 cells. Name every column" in message
    edges = save(f"{header},f2,f3,f4\n{rows}")
    options = {"source_column": "user_id", "target_column": "item_id", "time_column": "timestamp"}
    graph = satg_scale.plan(edges=edges, task="link", **options)["graph"]
    assert graph["edges"] + graph["merged"] + graph["self_loops"] == 240


@pytest.mark.parametrize("spread", [1, 5])
def test_adjacency_lists_are_refused_with_the_way_to_convert(save, spread):
    lists = [[u, *((7 * u + 4 * k) % 30 for k in range(5 + u % spread))] for u in range(40)]
    message = refusal(edges=save("".join(" ".join(map(str, row)) + "\n" for row in lists)))
    assert "like adjacency lists. Write one edge a row" in message
    pairs = [f"{row[0]} {other}\n" for row in lists for other in row[1:]]
    assert edge_rows(edges=save("".join(pairs)), bipartite="yes") == len(pairs)


@pytest.mark.parametrize("row", ["3,NA", "#N/A,3", "-,-", "source,target"])
def test_a_placeholder_among_numbered_ids_is_no_node(save, row):
    rows = ring().to_csv(index=False, header=False)
    edges = save(f"{rows}{row}\n")
    assert "seem to stand for no node" in refusal(edges=edges)
    ids = {*map(str, range(60)), *row.split(",")}
    assert edge_rows(edges=edges, nodes=pd.DataFrame({"id": sorted(ids)})) == 121


def test_a_placeholder_among_words_is_a_word(save):
    assert edge_rows(edges=save("source,target\nnull,void\nvoid,none\nnone,NA\n")) == 3
    assert "'#N/A'" in refusal(edges=save("source,target\nann,bob\nbob,#N/A\n"))


@pytest.mark.parametrize("ids", [("Zo\u00eb", "Zoe\u0308"), ("1", "\uff11"), ("A B", "A\u00a0B")])
def test_an_id_in_two_unicode_forms_is_not_two_nodes(ids):
    edges = pd.DataFrame({"source": ids, "target": ["2", "3"]})
    assert "another Unicode form" in refusal(edges=edges)
    assert edge_rows(edges=edges, nodes=pd.DataFrame({"id": [*ids, "2", "3"]})) == 2


@pytest.mark.parametrize("role", ["nodes", "labels"])
def test_ids_saved_with_a_point_are_named_as_the_cause(save, role):
    table = save("id,label\n" + "".join(f"{i}.0,{'ab'[i % 2]}\n" for i in range(60)))
    message = refusal(edges=ring(), **{role: table})
    assert "rewritten as numbers" in message


def test_notes_beside_a_table_are_left_out_and_a_shifted_row_is_not(save):
    rows = "source,target,,\n1,2,,mean\n" + "2,3,,\n" * 600
    assert edge_rows(edges=save(rows)) == 601
    assert "too many cells" in refusal(edges=save(rows + "3,4,5,\n"))
    assert "too many cells" in refusal(edges=save("source,target,\n1,2,\n2,3,4\n"))
