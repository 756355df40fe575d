import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline as make_plain_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from skcl import RAILDual, RAILFusion
from skcl.datasets import load_digit_domains, load_images
from skcl.embedding import ViTEmbedder
from skcl.model_selection import (
    OrdersResult,
    SequentialDomainSplit,
    SequentialResult,
    evaluate_mtil,
    evaluate_orders,
    evaluate_sequential,
    evaluate_xtail,
    xtail_order,
)
from skcl.pipeline import make_pipeline
from tests.helpers import blobs

# Nine classes, three a domain; every domain calls its classes 0, 1 and 2.
X, CLASS = blobs(270, 9, noise=1)
Y, GROUPS = CLASS % 3, np.array(["z", "a", "m"])[CLASS // 3]
TEST = np.arange(270) >= 144
CV = SequentialDomainSplit(test_mask=TEST)
E = blobs(9, 9, seed=4)[0]
VOCABULARY = {f"{GROUPS[c]}/{Y[c]}": E[c] for c in range(9)}
COSINES = normalize(X) @ normalize(E).T


def refitted(model, y, X=X):
    """The score matrix from one plain fit a step."""
    matrix = []
    for step in range(3):
        rows = ~TEST & (step >= CLASS // 3)
        right = model.fit(X[rows], y[rows]).predict(X) == y
        matrix.append([right[TEST & (j == CLASS // 3)].mean() for j in range(3)])
    return matrix


def test_scores_equal_refitting():
    model = RAILDual()
    result = evaluate_sequential(model, X, CLASS, GROUPS, CV)
    assert not hasattr(model, "classes_")
    assert (result.domains, result.n_test.tolist()) == (["z", "a", "m"], [42] * 3)
    np.testing.assert_allclose(result.scores, refitted(model, CLASS))
    assert result.transfer == 0


def test_scaler_is_fitted_on_the_first_domain_only():
    scaled = StandardScaler().fit(X[~TEST & (GROUPS == "z")]).transform(X)
    result = evaluate_sequential(make_pipeline(StandardScaler(), RAILDual()), X, CLASS, GROUPS, CV)
    np.testing.assert_allclose(result.scores, refitted(RAILDual(), CLASS, scaled))


@pytest.mark.parametrize(
    ("pipeline", "evaluate"),
    [
        (make_plain_pipeline, evaluate_sequential),
        (make_pipeline, evaluate_orders),
        (make_pipeline, evaluate_mtil),
    ],
)
def test_each_used_image_is_embedded_once(pipeline, evaluate, vit, photos, decoded):
    images, reads = load_images(photos), decoded

    model, cv = pipeline(ViTEmbedder(vit), RAILDual()), SequentialDomainSplit(n_shots=3)
    evaluate(model, images.paths.tolist(), images.labels, images.domains, cv)
    assert len(reads) == len(set(reads)) == 2 * 3 * (3 + 2)


def test_other_packages_estimators():
    digits = load_digit_domains()
    assert evaluate_sequential(SGDClassifier(random_state=0), *digits).forgetting > 0.3
    assert evaluate_sequential(RAILDual(), *digits).forgetting < 0.02
    with pytest.raises(ValueError, match="no partial_fit"):
        evaluate_sequential(LogisticRegression(), *digits)


def test_one_domain_gives_null_in_json():
    result = evaluate_sequential(RAILDual(), X, CLASS, np.zeros(270, int))
    printed = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (printed["transfer"], printed["forgetting"], printed["domains"]) == (None, None, [0])


def test_orders():
    result = evaluate_orders(RAILDual(), X, CLASS, GROUPS, CV, orders=9)
    assert len({tuple(r.domains) for r in result.results}) == len(result.results) == 6
    cvs = [SequentialDomainSplit(test_mask=TEST, order=r.domains) for r in result.results]
    a_bars = [evaluate_sequential(RAILDual(), X, CLASS, GROUPS, cv).a_bar for cv in cvs]
    assert (result.mean["a_bar"], result.std["a_bar"]) == pytest.approx(
        (np.mean(a_bars), np.std(a_bars))
    )


def test_a_results_repr_is_one_line():
    names = [f"domain {i}" for i in range(50)]
    result = SequentialResult(names, np.full((50, 50), 0.5), np.ones(50))
    assert repr(result) == (
        "<SequentialResult of 50 domains: Transfer 50.0   Average 50.0   Last 50.0   "
        "Backward transfer 0.0   Forgetting 0.0>"
    )
    assert repr(OrdersResult([result] * 5)) == (
        "<OrdersResult: Over 5 orders: A-bar 50.0 +- 0.0   A_B 50.0 +- 0.0   Last 50.0 +- 0.0   "
        "Forgetting 0.0 +- 0.0>"
    )


def test_xtail_keeps_labels_apart():
    for model, peer in (
        (RAILDual(), RAILDual()),
        (RAILFusion(RAILDual(), VOCABULARY), RAILFusion(RAILDual(), dict(enumerate(E)))),
    ):
        np.testing.assert_allclose(
            evaluate_xtail(model, X, Y, GROUPS, CV).scores, refitted(peer, CLASS)
        )
    with pytest.raises(ValueError, match="no class embedding"):
        evaluate_xtail(RAILFusion(RAILDual(), {"z/0": E[0]}), X, Y, GROUPS, CV)


@pytest.mark.parametrize("hint", ["given", "zero-shot"])
def test_mtil_is_zero_shot_within_the_domain_until_it_is_learned(hint):
    result = evaluate_mtil(GaussianNB(), X, Y, GROUPS, CV, class_embeddings=VOCABULARY, hint=hint)
    for j in range(3):
        train, test = (rows & (j == CLASS // 3) for rows in (~TEST, TEST))
        routed = (COSINES[test].argmax(axis=1) // 3 == j) | (hint == "given")
        zero_shot = COSINES[test, 3 * j : 3 * j + 3].argmax(axis=1) == Y[test]
        learned = GaussianNB().fit(X[train], Y[train]).predict(X[test]) == Y[test]
        expected = [np.mean(zero_shot & routed)] * j + [np.mean(learned & routed)] * (3 - j)
        np.testing.assert_allclose(result.scores[:, j], expected)
    assert np.isnan(evaluate_mtil(RAILDual(), X, Y, GROUPS, CV).scores[0, 1:]).all()


def test_xtail_orders():
    first = "fgvc_aircraft caltech-101 dtd eurosat oxford_flowers food-101 mnist oxford_pets"
    first += " stanford_cars sun397"
    names = first.split()
    assert xtail_order(names[::-1]) == names
    assert xtail_order(names, "II") == [names[i] for i in (8, 0, 7, 5, 9, 6, 4, 2, 1, 3)]
    with pytest.raises(ValueError, match="'photo'"):
        xtail_order(["photo"])
