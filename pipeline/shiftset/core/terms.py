"""What may be done with a source's photos."""

INATURALIST = (
    "iNaturalist 2021 is for non-commercial research and education only, and its images may not be redistributed. "
    "Manifests may be shared; photos, thumbnails and pages that show them may not."
)


def terms_of(layout: str) -> str:
    general = "The manifests hold no photos. The photos stay under their owners' terms."
    return f"{general} If they are iNaturalist's: {INATURALIST}" if layout == "inaturalist" else general
