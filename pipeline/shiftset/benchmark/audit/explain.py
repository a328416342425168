"""The audit's measurements in plain words. A difference is claimed only if it beats its null and is large enough."""

from shiftset.io.console import aligned
from shiftset.schema.manifests import TESTS
from shiftset.schema.records import EnvironmentMeasures, Measurements, Shift, Size

SIGNIFICANT = 0.01  # the largest p; stricter than usual, since one audit makes several tests
LEAST_SEPARATION = 0.2  # 2 × AUROC − 1, so an AUROC of 0.6
LEAST_MIX = 0.1  # a tenth of the photos would have to change species
STRONG_SHORTCUT, PARTIAL_SHORTCUT = 0.85, 0.65  # AUROC
SORTS_BY_TAXON = 0.35  # AMI; backgrounds that a model labelled on the stand-in photos have 0.26 with class
STABLE = 0.75  # AMI
UNLIKE_TRAINING = "id_test.csv should look like train.csv, yet its backgrounds differ. It may have too few groups."


def explain(measured: Measurements, finest: str) -> list[str]:
    """`finest` names the source's finest level, such as species."""
    shifts = measured.shifts
    lines = [_precision(measured.sizes, finest)]
    if planted := measured.planted_shortcut:
        lines.append(
            f"The surroundings agree with the label in {planted['train']:.1%} of train.csv, {planted['val']:.1%} of "
            f"val.csv and {planted['id_test']:.1%} of id_test.csv."
        )
    if "da" in shifts:
        lines.append(_surroundings(shifts["da"], "da.csv", "train.csv", finest))
    if "ood" in shifts and shifts["ood"].against:
        lines.append(_kinds(shifts["ood"]))
    if "ood_da" in shifts and shifts["ood_da"].against:
        lines.append(_surroundings(shifts["ood_da"], "ood_da.csv", "ood.csv", finest))
    if not planted and _borders_differ(shifts["id_test"]):
        lines.append(UNLIKE_TRAINING)
    return [*lines, _shortcut(measured.shortcut), *_environments(measured.environments)]


def at_a_glance(measured: Measurements) -> list[str]:
    """The verdicts of `explain` as a small table for the console, and what calls for caution."""
    shifts = measured.shifts
    rows = []
    if da := shifts.get("da"):
        rows.append(["new surroundings in da.csv", _verdict(da.scene, da.scene_p)])
    if (ood := shifts.get("ood")) and ood.against:
        rows.append(["new kinds in ood.csv", _verdict(ood.subject, ood.subject_p)])
    rows.append(["background shortcut", _strength(measured.shortcut) or "none found"])

    cautions = []
    if not measured.planted_shortcut and _borders_differ(shifts["id_test"]):
        cautions.append(UNLIKE_TRAINING)
    rank, overlap = next(iter(measured.environments.ami_with.items()))
    if overlap > SORTS_BY_TAXON:
        cautions.append(f"The environments partly sort the photos by {rank}.")
    if (agreement := measured.environments.stability) is not None and agreement < STABLE:
        cautions.append("Half of the photos give noticeably different environments.")
    return [*aligned(rows, "<<"), *(f"Warning: {caution}" for caution in cautions)]


def _verdict(separation: float | None, p: float) -> str:
    if separation is None:
        return "too few photos to tell"
    return "confirmed" if _shown(separation, p, LEAST_SEPARATION) else "not confirmed"


def _shown(value: float | None, p: float, least: float) -> bool:
    return value is not None and value >= least and p <= SIGNIFICANT


def _borders_differ(shift: Shift) -> bool:
    return _shown(shift.scene, shift.scene_p, LEAST_SEPARATION)


def _scaled(value: float) -> str:
    """The figure as audit.json and the report's table hold it."""
    return f"{value:.2f} on a scale from 0 to 1"


def _unconvincing(separation: float) -> str:
    if separation < LEAST_SEPARATION:
        return f"only {_scaled(separation)}"
    return f"{_scaled(separation)}, but on too few photos to rule out chance"


def _precision(sizes: dict[str, Size], finest: str) -> str:
    margins = {name: margin for name in TESTS if (margin := sizes[name].margin) is not None}
    widest = max(margins, key=margins.__getitem__)
    return (
        f"The least certain test set is {widest}.csv. Its widest margin, ±{margins[widest]:.2f} in balanced accuracy, "
        f"is that of a model which gets half of it wrong, a whole {finest} or group at a time. A better model's is "
        "narrower, and is given with its scores."
    )


def _surroundings(shift: Shift, name: str, against: str, finest: str) -> str:
    if shift.scene is None:
        line = f"{name} and {against} have too few photos of the same {finest} to show whether the surroundings differ."
    elif _borders_differ(shift):
        line = (
            f"{name} has other surroundings than {against}: among photos of one {finest}, the border alone tells "
            f"them apart, by {_scaled(shift.scene)}."
        )
    else:
        line = (
            f"No real change of surroundings was found between {against} and {name}: among photos of one {finest}, "
            f"the border reaches {_unconvincing(shift.scene)}."
        )
    if shift.species and _shown(shift.species, shift.species_p, LEAST_MIX):
        line += (
            f" Its mix by {finest} differs, by {_scaled(shift.species)}, so a plain drop on it "
            "also counts that change; the matched drop and the study do not."
        )
    return line


def _kinds(shift: Shift) -> str:
    if shift.subject is None:
        line = "ood.csv is too small to show whether its kinds look different from those of train.csv."
    elif _shown(shift.subject, shift.subject_p, LEAST_SEPARATION):
        line = (
            "The unseen kinds of ood.csv look different from the seen ones: within one label and environment, the "
            f"embedding tells them apart, by {_scaled(shift.subject)}."
        )
    else:
        line = (
            "No real change of kind was found between train.csv and ood.csv: their kinds have other names, but the "
            f"embedding reaches {_unconvincing(shift.subject)}."
        )
    if shift.scene and _borders_differ(shift):
        line += f" Its borders differ too ({shift.scene:.2f}), although its environments are the training ones."
    return line


def _strength(shortcut: dict[str, float]) -> str:
    """How well the background gives the label away, or "" if it is not shown to."""
    trained = shortcut["train"]
    if trained < PARTIAL_SHORTCUT or trained <= shortcut["chance"]:
        return ""
    return "strong" if trained >= STRONG_SHORTCUT else "partial"


def _shortcut(shortcut: dict[str, float]) -> str:
    trained = shortcut["train"]
    if not (strength := _strength(shortcut)):
        return f"No background shortcut was found: the scene predicts the label with AUROC {trained:.2f} in training."
    elsewhere = ", ".join(f"{shortcut[name]:.2f} on {name}.csv" for name in TESTS if name in shortcut)
    return (
        f"The background is a {strength} shortcut: the scene alone "
        f"predicts the label with AUROC {trained:.2f} in training, and the same rule reaches {elsewhere}."
    )


def _environments(environments: EnvironmentMeasures) -> list[str]:
    rank, overlap = next(iter(environments.ami_with.items()))
    sorting = " So they partly sort the photos by what they show." if overlap > SORTS_BY_TAXON else ""
    lines = [
        f"Environments follow {rank} at {overlap:.2f} adjusted mutual information "
        f"(0 is unrelated, 1 the same).{sorting}"
    ]
    if (agreement := environments.stability) is not None:
        verdict = "much the same" if agreement >= STABLE else "noticeably different"
        lines.append(
            f"Half of the photos give {verdict} environments: they agree at {agreement:.2f} on the same scale."
        )
    return lines
