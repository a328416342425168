"""Sites: whether they can serve as environments, and keeping their whereabouts out of what is shared."""

import re

import pandas as pd

from shiftset.core.seeds import derive
from shiftset.scan.listing import Listing

MAX_SITES = 1000  # what the cluster stage accepts
MIN_PER_SITE = 5  # photos on average; with fewer, the column names spots where someone stood rather than surroundings
MAX_WITHOUT_SITE = 0.1  # of the photos

STREET = "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|highway|hwy|rue|calle|rua|avenida|via"
WHEREABOUTS = re.compile(
    "|".join(
        [
            r"://|°",
            r"(?<![\d.])\d{1,3}\.\d{3,}",  # one coordinate to 100 m or better
            r"(?<![\d.])\d{1,2}[.,]\d+\s*[NS]?[\s,;_/|-]+(?:[EW]|lon[a-z]*[\s:=]*)?[+-]?\d{1,3}[.,]\d+(?![\d.])",
            r"(?<![a-z\d])\d[\d.' ]*[NS][\s,;_/]*\d[\d.' ]*[EW]\b",  # 51 29 N 4 46 E
            r"(?<!\d)\d{6}(?:\.\d+)?\s*m?E?[\s,;_/]+\d{7}(?!\d)",  # UTM
            rf"\b\d+[a-z]?,? (?:[\w.']+ ){{1,4}}(?:{STREET})\b",  # 12 Mill Lane
            r"\b\d+[a-z]?,? (?:rue|avenue|chemin) |\b(?:calle|rua|avenida|via) [\w ]+,? \d",
            r"\w(?:straße|strasse|straat|weg|laan|gatan|vej) \d",
        ]
    ),
    re.IGNORECASE,
)


def has_fixed_cameras(details: pd.DataFrame) -> bool:
    """Whether most photos have a site and a time of day, as the frames of camera traps do."""
    if "site" not in details or "date" not in details:
        return False
    return bool(((details["site"] != "") & details["date"].str.contains(":")).mean() > 0.5)


def hide_places(details: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Number the environments whose names are coordinates or addresses, in an order that says nothing of them."""
    names = set(details["environment"].unique()) if "environment" in details else set()
    telling = sorted(filter(WHEREABOUTS.search, names), key=lambda name: derive(0, "site", name))
    if not telling:
        return details, []
    digits = len(str(len(names)))
    free = (name for number in range(1, len(names) + 1) if (name := f"site {number:0{digits}}") not in names)
    hidden = details["environment"].map(dict(zip(telling, free))).fillna(details["environment"])
    fact = f"{len(telling):,} sites are named by coordinates or an address, and get numbers in all that is shared."
    return details.assign(environment=hidden), [fact]


def why_not_environments(sites: pd.Series) -> str:
    """Why these sites, one for each photo, cannot be the environments, or ""."""
    count, without = sites[sites != ""].nunique(), (sites == "").sum()
    if without > MAX_WITHOUT_SITE * len(sites):
        return f"{without:,} of {len(sites):,} photos have no site"
    if count < 2:
        return "All photos are from one site"
    if count > min(MAX_SITES, len(sites) / MIN_PER_SITE):
        return f"{count:,} sites are too many for {len(sites):,} photos"
    return ""


def without_environments(listing: Listing) -> Listing:
    """Leave the environments to clustering. The source's own still tell which frames are one burst."""
    if "environment" in listing.photos:
        photos = listing.photos
        listing.photos = photos.assign(site=photos.get("site", photos["environment"])).drop(columns="environment")
        listing.facts.append("The source's own environments are set aside, as source.environments asks.")
    return listing
