import cv2
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.kernel_ridge import KernelRidge

from cbir.evaluation.keyword_studies import sampling
from cbir.evaluation.metrics import per_keyword, percent_correct
from cbir.images import constancy
from cbir.keywords import semantic
from cbir.keywords.parameters import KeywordParameters
from cbir.keywords.regions import columns_of, describe_regions
from cbir.keywords.segmenters import SEGMENTERS
from cbir.keywords.segmenters.graphs import components, merged_by_keywords
from cbir.keywords.segmenters.mean_shift import modes_of
from cbir.keywords.segmenters.normalized_cuts import best_cut
from cbir.keywords.translation import TranslationModel
from tests.helpers import landscape, photo

CENTRES = np.array([[4, 4], [4, -4], [-4, 4], [-4, -4]])


def planted(images, regions):
    random = np.random.default_rng(0)
    things = random.integers(4, size=(images, regions))
    features = (CENTRES[things] + random.normal(0, 1, (images, regions, 2))).astype(np.float32)
    return features, sparse.csr_array(np.eye(4)[things].max(axis=1))


def test_em_recovers_a_planted_model_and_its_likelihood_never_falls():
    model = TranslationModel.fit(*planted(800, 1), np.arange(2), nodes=12, iterations=30)
    assert (np.diff(model.likelihoods) > -1e-5).all()
    assert model.likelihoods[-1] > model.likelihoods[0] + 1
    mass = model.tables * model.priors
    assert mass.sum(axis=1) == pytest.approx([0.25] * 4, abs=0.04)
    assert np.abs(mass @ (model.means * model.scale + model.centre) / mass.sum(axis=1)[:, None] - CENTRES).max() < 0.2


def test_without_competition_the_likelihood_of_several_regions_never_falls(monkeypatch):
    monkeypatch.setattr("cbir.keywords.translation.PARAMETERS", KeywordParameters(competition=0.0))
    model = TranslationModel.fit(*planted(800, 2), np.arange(2), nodes=12, iterations=30, workers=2)
    assert (np.diff(model.likelihoods) > -1e-5).all()


def test_it_works_out_which_word_belongs_to_which_region():
    regions, tags = planted(800, 2)
    model = TranslationModel.fit(regions, tags, np.arange(2), nodes=12, iterations=30)
    assert model.of_regions(np.float32(CENTRES)).argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert np.allclose(
        model.of_images(np.pad(regions[:1], ((0, 0), (0, 1), (0, 0)))), model.of_regions(regions[0]).mean(axis=0)
    )


def test_a_few_images_teach_the_same_in_any_order():
    regions, tags = planted(30, 2)
    orders = (np.random.default_rng(seed).permutation(30) for seed in range(4))
    models = [TranslationModel.fit(regions[order], tags[order], np.arange(2)) for order in orders]
    posteriors = np.array([model.of_regions(np.float32(CENTRES)) for model in models])
    assert np.ptp(posteriors, axis=0).max() < 1e-3
    assert posteriors[0].diagonal().min() > 0.6  # without competition, the image's other keyword would take half


@pytest.mark.parametrize("anchors", [100, 59])
def test_the_semantic_tagger_is_kernel_ridge_regression(monkeypatch, anchors):
    monkeypatch.setattr(semantic, "PARAMETERS", chosen := KeywordParameters(max_anchors=anchors))
    regions, tags = planted(60, 1)
    points = regions[:, 0] / np.linalg.norm(regions[:, 0], axis=1, keepdims=True)
    reference = KernelRidge(chosen.ridge, kernel="rbf", gamma=chosen.kernel_sharpness / 2).fit(points, tags.toarray())
    expected = np.maximum(reference.predict(points) / tags.sum(axis=0) ** chosen.rarity_power, 0) ** 2
    assert np.allclose(
        semantic.SemanticTagger.fit(points, tags).of_images(points),
        expected / expected.sum(axis=1, keepdims=True),
        atol=0.01,
    )


@pytest.mark.parametrize("name", [name for name in SEGMENTERS if name != "grid"])
def test_no_region_crosses_a_clear_edge(name):
    rgb = landscape("sky", "grass")
    labels, is_sky = SEGMENTERS[name]().segment(rgb), rgb[..., 2] > 150
    assert (
        sum(min((is_sky & (labels == at)).sum(), (~is_sky & (labels == at)).sum()) for at in range(11))
        < 0.01 * labels.size
    )
    assert (np.diff(np.bincount(labels.ravel())[:10]) <= 0).all()


@pytest.mark.parametrize("name", list(SEGMENTERS))
@pytest.mark.parametrize("rgb", [np.zeros((8, 128, 3), np.uint8), photo(0)[:128, :8]], ids=["blank", "sliver"])
def test_odd_pictures_have_finite_features(name, rgb):
    rgb = np.ascontiguousarray(rgb)
    assert np.isfinite(describe_regions(rgb, SEGMENTERS[name]().segment(rgb))).all()


def test_mean_shift_finds_the_modes_that_opencv_does():
    image = np.ascontiguousarray(photo(0)[:40, :50])
    assert (modes_of(image, 4, 14) == cv2.pyrMeanShiftFiltering(image, 4, 14, maxLevel=0)).all(axis=2).mean() > 0.99


def test_components_are_those_that_scipy_finds():
    first, second = np.random.default_rng(0).integers(300, size=(2, 200))
    expected = connected_components(sparse.coo_array((np.ones(200), (first, second)), (300, 300)), directed=False)[1]
    assert components(300, first, second).tolist() == expected.tolist()


def test_the_normalized_cut_of_two_cliques_worked_by_hand():
    weights = np.kron(np.eye(2), np.ones((3, 3))) - np.eye(6)
    weights[2, 3] = weights[3, 2] = 0.5
    cost, side = best_cut(weights)
    assert (cost, sorted(side % 3), len(set(side // 3))) == (pytest.approx(2 * 0.5 / 6.5), [0, 1, 2], 1)


def test_region_features_worked_by_hand():
    rgb, labels = np.zeros((80, 80, 3), np.uint8), np.zeros((80, 80), np.uint8)
    rgb[40:60, 10:30], labels[40:60, 10:30] = (255, 0, 0), 1
    ring, square = describe_regions(rgb, labels)[:2]
    assert square[columns_of(["base"])] == pytest.approx([0.25, 0.25, 0.625, np.log(1 / 6), np.pi / 4], abs=0.01)
    assert square[columns_of(["rgb"])] == pytest.approx([1, 0, 0, 0, 0, 0], abs=1e-3)
    assert [square[columns_of(["convexity"])], ring[columns_of(["convexity"])]] == pytest.approx([1, 15 / 16])
    assert np.abs(square[columns_of(["context"])]).max() < 0.01  # black all round


def test_only_neighbours_with_like_words_merge():
    posteriors = np.array([[0.9, 0.1], [0.8, 0.2], [0.0, 1.0], [0.9, 0.1]])
    assert merged_by_keywords(np.array([[0, 1, 2, 3]]), posteriors).tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize("method", constancy.ESTIMATORS)
def test_constancy_undoes_a_simulated_light(method):
    plain, relit = photo(0), constancy.relit(photo(0), 5)
    assert np.abs(relit.astype(int) - plain).mean() > 20
    assert np.abs(constancy.corrected(relit, method, constancy.estimate(plain, method)).astype(int) - plain).mean() < 1


def test_scores_worked_by_hand():
    scores, truth = np.array([[3, 2, 1], [3, 1, 2]]), np.array([[1, 0, 1], [0, 0, 1]])
    assert percent_correct(scores, truth) == 25
    assert per_keyword(scores, truth, 2) == pytest.approx(
        {"precision": 0.75, "recall": 0.75, "f1": 0.75, "words_recalled": 2}
    )


def test_novel_discs_are_never_trained_on():
    discs = np.arange(800) // 100
    train, held_out, novel = sampling(discs, 3)
    assert (len(train), len(held_out), len(novel), set(discs[train]) & set(discs[novel])) == (300, 100, 400, set())


def test_one_row_of_scores_stands_for_every_image():
    truth = np.array([[1, 0], [1, 0], [1, 0], [0, 1]])
    scores = per_keyword(np.array([[3, 1]]), truth, 1)
    assert (scores["precision"], scores["recall"]) == (3 / 4 / 2, 1 / 2)
