import torch
import torch.nn.functional as F

from unite_sdk.methods.unite.stages.motion_start import fit_residual


def test_motion_is_fitted_only_for_the_classes_that_appearance_confuses():
    labels = torch.arange(64) % 4
    appearance = 8.0 * F.one_hot(labels, 4)
    appearance[labels < 2, :2] = 8  # classes 0 and 1 look the same
    features = torch.randn(3, 64, 10, generator=torch.Generator().manual_seed(0))
    features[..., 0] += 4 * (labels == 0) - 4 * (labels == 1)
    weights = fit_residual(features, appearance, labels)
    assert weights.any(dim=1).tolist() == [True, True, False, False]
    assert ((appearance + features[0] @ weights.T).argmax(dim=1) == labels).all()


def test_motion_that_says_nothing_gets_no_weight():
    features = torch.randn(1, 64, 100, generator=torch.Generator().manual_seed(0))
    assert not fit_residual(features, torch.zeros(64, 4), torch.arange(64) % 4).any()
