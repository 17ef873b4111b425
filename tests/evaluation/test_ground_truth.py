import json

import pytest

import cbir
from cbir.evaluation import datasets
from cbir.evaluation.ground_truth import from_table
from tests.evaluation.test_datasets import touch
from tests.helpers import save, tiny

NAMES = "q/a.jpg", "q/b.jpg", "g/café.jpg", "g/2.jpg", "g/3.jpg", "g/4.jpg"
TABLE = """image,label,split
q/a.jpg,007,query
q/b.jpg,7,query
g/café.jpg,007,gallery
g/2.jpg,007,gallery
g/3.jpg,7,gallery
g/4.jpg,,gallery
"""


def read(folder, text, encoding="utf-8"):
    touch(folder, *NAMES)
    (folder / "truth.csv").write_bytes(text.encode(encoding))
    return from_table(folder / "truth.csv", encoding=encoding if encoding == "cp1252" else "utf-8")


def matches(dataset):
    return {task.name: {path.name for path in task.positives} for task in dataset.tasks}


def rows(change):
    return "\n".join(change(at, *line.split(",")) for at, line in enumerate(TABLE.splitlines()))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE + "Labelled in May\n", "utf-8"),
        (TABLE.partition("\n")[2], "utf-8-sig"),
        ("Our set;;\r\n;;\r\n" + TABLE.replace(",", ";").replace("/", "\\").replace("\n", "\r\n"), "cp1252"),
        (TABLE.replace(",", "\t").upper().replace("É", "E\u0301"), "utf-16"),
        (rows(lambda at, image, label, side: f"{at or ''},{side},{image},{label.replace('label', 'shows')}"), "utf-8"),
        (rows(lambda at, *cells: ",".join([*cells, f"c{at % 2}" if at else "camera"])), "utf-8"),
    ],
)
def test_a_table_as_it_is_really_saved(tmp_path, text, encoding):
    dataset = read(tmp_path, text, encoding)
    assert matches(dataset) == {"q/a.jpg": {"café.jpg", "2.jpg"}, "q/b.jpg": {"3.jpg"}}
    assert dataset.images == sorted(tmp_path / name for name in NAMES[2:])


def test_several_labels_both_sides_and_no_match(tmp_path, caplog):
    dataset = read(tmp_path, TABLE + "q/b.jpg,007,query\ng/2.jpg,007,query\ng/4.jpg,lone,query\n")
    assert matches(dataset) == {
        "q/a.jpg": {"café.jpg", "2.jpg"},
        "q/b.jpg": {"café.jpg", "2.jpg", "3.jpg"},
        "g/2.jpg": {"café.jpg"},
    }
    ranking = [tmp_path / name for name in ("g/2.jpg", "q/a.jpg", "g/café.jpg")]
    assert (dataset.score_task(dataset.tasks[2], ranking), "left out 1 of 4 queries" in caplog.text) == (100, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "g/5.jpg,7,gallery\n", "line 8: there is no image 'g/5.jpg'"),
        (TABLE + "g/4.jpg,7,train\n", "line 8: the split is 'train'"),
        (TABLE + "g/4.jpg,cup,gallery\nq/a.jpg,Cup,query\n", "'Cup' and 'cup'"),
        (TABLE + "g/4.jpg,cup,red,gallery\n", "line 8"),
        (rows(lambda at, image, label, side: f"{image},{side},{label}") + "cup, red", "line 7: 'red' is under no"),
        (TABLE.replace("7,query", "8,query"), "no query"),
        (TABLE.replace(".jpg", ".png"), "no row"),
        (rows(lambda at, image, label, side: f"{image},{label}"), "query or gallery"),
        (rows(lambda at, image, label, side: f"{image},x{label},y{at},{side}"), "which column"),
    ],
)
def test_a_table_that_is_wrong_or_ambiguous_is_refused(tmp_path, text, message):
    with pytest.raises(cbir.InputError, match=message):
        read(tmp_path, text)


def test_query_and_reference_folders_are_a_split(tmp_path):
    touch(tmp_path, "Query/1.png", "Query/cup/a.jpg", "Query/pen/a.jpg", "loose.jpg", "more/1.jpg")
    touch(tmp_path, "Reference/1.jpg", "Reference/2.jpg", "Reference/cup/b.jpg", "Reference/cup/c.jpg")
    dataset = datasets.folders(tmp_path)
    assert matches(dataset) == {"Query/1.png": {"1.jpg"}, "Query/cup/a.jpg": {"b.jpg", "c.jpg"}}
    assert (dataset.tasks[0].positives, len(dataset.images)) == ({tmp_path / "Reference/1.jpg"}, 6)


@pytest.mark.parametrize(
    "names",
    [
        ("Query/a.jpg", "Query/b.jpg", "Reference/c.jpg", "Reference/d.jpg"),
        ("query_images/1.jpg", "query_images/2.jpg", "db/1.jpg", "db/3.jpg"),
        ("Canon/1.jpg", "Canon/2.jpg", "Reference/1.jpg", "Reference/2.jpg"),
    ],
)
def test_a_split_that_does_not_say_what_matches_gets_no_score(run, tmp_path, names):
    touch(tmp_path, *names)
    status, out, err = run("eval", "folders", tmp_path)
    assert (status, out, "cbir eval csv" in err) == (1, "", True)


def test_each_query_is_scored_against_the_gallery_alone(run, tmp_path):
    for seed in range(2):
        save(tmp_path / f"photos/{seed}.png", tiny(seed))
        save(tmp_path / f"photos/query-{seed}.png", tiny(0)[4 + seed :, 6:])
    # Both queries show picture 0. The second is labelled as picture 1, which can only come second: (0 + 1/2) / 2.
    (table := tmp_path / "set.csv").write_text(
        "0.png,a,gallery\n1.png,b,gallery\nquery-0.png,a,query\nquery-1.png,b,query"
    )
    command = ("eval", "csv", table, "--images", tmp_path / "photos", "--max-side", 128, "--method", "colour-histogram")
    first, second, summary = map(json.loads, run(*command, "--per-query", "--json")[1].splitlines())
    assert [(row["query"], row["score"]) for row in (first, second)] == [("query-0.png", 100), ("query-1.png", 25)]
    assert (summary["score"], summary["images"], summary["queries"]) == (62.5, 2, 2)
    assert run(*command)[1] == "set: mAP 62.50 (colour-histogram; 2 queries, 2 images)\n"
