"""The audit's measurements in plain words."""

from typing import Any


def explain(audit: dict[str, Any]) -> list[str]:
    sizes, shifts, shortcut, environments = (audit[key] for key in ("sizes", "shifts", "shortcut", "environments"))
    tests = {name: size["margin"] for name, size in sizes.items() if size["n"] and name not in ("train", "val")}
    widest = max(tests, key=tests.__getitem__)
    da, ood, same = shifts["da"], shifts["ood"], shifts["id_test"]
    apart = da["scene"] > ood["scene"] and ood["taxon"] > da["taxon"]
    lines = [
        f"The least certain test set is {widest}.csv: at its size, balanced accuracy is known to within "
        f"±{tests[widest]:.1%} at worst, and less well where photos of one species resemble each other.",
        f"From training, da.csv lies {da['scene']:.2f} in scene and {da['taxon']:.2f} in taxon; ood.csv lies "
        f"{ood['scene']:.2f} and {ood['taxon']:.2f}; id_test.csv, which should not move, {same['scene']:.2f} and "
        f"{same['taxon']:.2f}. "
        + (
            "So da.csv mainly changes the surroundings, and ood.csv the kind."
            if apart
            else "So the two shifts are not well apart, and a drop on either set may have both causes."
        ),
    ]
    if shortcut:
        strength = "a strong" if shortcut["train"] >= 0.85 else "a partial" if shortcut["train"] >= 0.65 else "no real"
        lines.append(
            f"Background alone is {strength} shortcut: it predicts the label with AUROC {shortcut['train']:.2f} in "
            f"training (0.5 is chance), and the same rule reaches {shortcut['da']:.2f} on da.csv, "
            f"{shortcut['ood']:.2f} on ood.csv and {shortcut['ood_da']:.2f} on ood_da.csv."
        )
    rank, overlap = next(iter(environments["ami_with"].items()))
    lines.append(
        f"Environments follow {rank} at {overlap:.2f} adjusted mutual information (0 is unrelated, 1 the same). "
        + (
            "Real backgrounds reach about 0.25, since fish do live under water."
            if overlap <= 0.35
            else "That is well above the 0.25 of real backgrounds, so they partly sort photos by kind."
        )
    )
    if (stable := environments["stability"]) is not None:
        verdict = "much the same" if stable >= 0.75 else "noticeably different"
        lines.append(f"Other seeds find {verdict} environments: they agree at {stable:.2f} on the same scale.")
    return lines
