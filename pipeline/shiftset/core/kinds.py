"""The kinds of model. A kind is named here and imported on demand, so reading the parameters loads no torch."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shiftset.models.contract import Model

KINDS = {
    "probe": "shiftset.models.probe:Probe",
    "classifier": "shiftset.models.classifier:FineTuned",
    "vae": "shiftset.models.vae:Autoencoder",
    "predictions": "shiftset.models.given_predictions:GivenPredictions",
    "features": "shiftset.models.given_features:GivenFeatures",
}


def model_class(kind: str) -> "type[Model]":
    return resolve_name(KINDS[kind])
