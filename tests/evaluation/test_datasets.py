import pytest

import cbir
from cbir.evaluation import datasets
from cbir.evaluation.metrics import average_precision


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def test_average_precision_by_hand():
    assert average_precision("ab", "ab") == 1
    assert average_precision("axb", "ab") == pytest.approx((1 + (1 / 2 + 2 / 3) / 2) / 2)
    assert average_precision("xa", "ab") == pytest.approx((0 + 1 / 2) / 2 / 2)


def test_ukbench_as_distributed(tmp_path):
    paths = touch(tmp_path, *(f"full/ukbench{number:05}.jpg" for number in range(8)))
    touch(tmp_path, "thumbnails/ukbench00000.jpg")
    dataset = datasets.ukbench(tmp_path)
    assert dataset.images == paths
    assert dataset.score([paths[1:]] * 8) == (4 * 3 + 4 * 1) / 8


def test_holidays_leaves_the_query_out_and_skips_those_without_a_match(tmp_path):
    query, match, alone = touch(tmp_path, "jpg/100000.jpg", "jpg/100001.jpg", "jpg/100100.jpg")
    dataset = datasets.holidays(tmp_path)
    assert (dataset.score([[query, match, alone]]), dataset.score([[query, alone, match]])) == (100, 25)


def test_oxford_uses_the_box_unless_there_is_a_cropped_query(tmp_path):
    source, junk, other = touch(tmp_path, *(f"oxbuild_images/hall_{number}.jpg" for number in range(3)))
    lists = {"query": "oxc1_hall_0 10.5 20 110.5 70\r\n", "good": "hall_0\nabsent\n", "ok": "", "junk": "hall_1\n"}
    for kind, text in lists.items():
        touch(tmp_path, f"gt_files/hall_1_{kind}.txt")[0].write_text(text)
    dataset = datasets.oxford(tmp_path)
    assert [(task.image, task.region) for task in dataset.tasks] == [(source, (10.5, 20, 100, 50))]
    assert dataset.score([[junk, source, other]]) == 100
    [cropped] = touch(tmp_path, "queries/hall_1.jpg")
    dataset = datasets.oxford(tmp_path)
    assert ([(task.image, task.region) for task in dataset.tasks], len(dataset.images)) == ([(cropped, None)], 3)


def test_folders(tmp_path):
    first, second, *_ = touch(tmp_path, "cup/a.jpg", "cup/more/b.jpg", "pen/a.jpg", "loose.jpg", "stray.jpg")
    assert [(task.image, task.positives) for task in datasets.folders(tmp_path).tasks] == [
        (first, {second}),
        (second, {first}),
    ]


@pytest.mark.parametrize("name", datasets.READERS)
def test_a_folder_in_another_layout_is_refused(tmp_path, name):
    touch(tmp_path, "photo.jpg")
    with pytest.raises(cbir.InputError, match="layouts"):
        datasets.READERS[name](tmp_path)
