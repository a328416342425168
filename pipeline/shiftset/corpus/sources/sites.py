"""Sites: whether they can serve as environments, and keeping their whereabouts out of what is shared."""

import re

import pandas as pd

from shiftset.corpus.sources.listing import Listing
from shiftset.io.hashes import derive

MAX_SITES = 1000  # what the cluster stage accepts
MIN_PER_SITE = 5  # photos on average; with fewer, the column names spots where someone stood rather than surroundings
MAX_WITHOUT_SITE = 0.1  # of the photos

STREET = "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|highway|hwy|rue|calle|rua|avenida|via"
GAP = r"[\s_-]"
# The 100 km squares of the Ordnance Survey's grid, and the 20 letters and digits of plus codes.
SQUARE = "H[PTUWXYZ]|N[A-DF-HJ-OR-UW-Z]|S[CDEHJKM-PR-Z]|T[AFGLMQRV]"
PLUS = "[2-9CFGHJMPQRVWX]"
# Ways of writing a position that are a whole word, or several.
CODES = (
    rf"(?:{SQUARE}){GAP}?(?:\d{{3}}{GAP}?\d{{3}}|\d{{4}}{GAP}?\d{{4}}|\d{{5}}{GAP}?\d{{5}})",  # SU 12345 67890
    rf"(?:{SQUARE}) ?(?!00|19|20)\d\d ?\d\d",  # SU1267, unless it looks like a serial number or a year
    r"[A-Z] ?(?:\d{3} \d{3}|\d{4} \d{4}|\d{5} ?\d{5})",  # the Irish grid
    rf"\d\d?[C-X]{GAP}?[A-Z]{{2}}{GAP}?\d{{2,5}}{GAP}?\d{{2,5}}",  # MGRS
    rf"{PLUS}{{4,8}}\+{PLUS}{{2,7}}|{PLUS}{{6}}(?:{PLUS}{{2}}|00)\+",  # 9F28GR2C+XX, or GR2C+XX and a town
    r"(?:[EXNY][\s:=]*)?\d{5,7}(?:\.\d+)? ?m?[EN]?[\s,;_]+(?:[EXNY][\s:=]*)?\d{5,7}(?:\.\d+)? ?m?[EN]?",  # in metres
    r"E\d{5,7}N\d{5,7}|\d{5,7}E\d{5,7}N",
    r"[NS] ?\d\d?[ .:_-]\d[\d.,' :_-]*[EW] ?\d{1,3}[ .:_-]\d+",  # N51 29.5 E4 46.2
    r"[a-z]{3,}\.[a-z]{3,}\.[a-z]{3,}",  # what3words
    r"(?-i:(?=\w*[a-z]\d+[a-z])(?=\w*[g-z])[\db-hjkmnp-z]{7,12})",  # a geohash
    r"(?-i:[A-R]{2}\d\d[a-x]{2}(?:\d\d)?)",  # a Maidenhead locator
    r"(?-i:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2})",  # a British postcode
)
WHEREABOUTS = re.compile(
    "|".join(
        [
            r"://|°|\d ?º ?\d",
            r"(?<![\d.])\d{1,3}\.\d{3,}",  # one coordinate to 100 m or better
            r"(?<![\d.])\d{1,2}[.,]\d+\s*[NS]?[\s,;_/|-]+(?:[EW]|lon[a-z]*[\s:=]*)?[+-]?\d{1,3}[.,]\d+(?![\d.])",
            r"(?<![a-z\d])\d[\d.'\"′″ :dms-]{0,20}[NS][\s,;_/]*\d[\d.'\"′″ :dms-]{0,20}[EW]\b",  # 51 29 N 4 46 E
            r"(?<!\d)\d{6}(?:\.\d+)?\s*m?E?[\s,;_/]+\d{7}(?!\d)",  # UTM
            rf"(?<![a-z\d])(?:{'|'.join(CODES)})(?![a-z\d])",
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


def hide_places(listing: Listing) -> Listing:
    """Number the environments whose names are positions or addresses, in an order that says nothing of them."""
    photos = listing.photos
    names = set(photos["environment"].unique()) if "environment" in photos else set()
    telling = sorted(filter(WHEREABOUTS.search, names), key=lambda name: derive(0, "site", name))
    if not telling:
        return listing
    digits = len(str(len(names)))
    free = (name for number in range(1, len(names) + 1) if (name := f"site {number:0{digits}}") not in names)
    hidden = photos["environment"].map(dict(zip(telling, free))).fillna(photos["environment"])
    listing.photos = photos.assign(environment=hidden)
    listing.facts.append(f"{len(telling):,} sites are named by their position or address, and get numbers instead.")
    renamed = photos[hidden != photos["environment"]]
    if in_paths := sum(name in path for name, path in zip(renamed["environment"], renamed["path"])):
        listing.notes.append(f"{in_paths:,} paths hold their site's position. Rename those before you share manifests.")
    return listing


def why_not_environments(sites: pd.Series) -> str:
    """Why these sites, one for each photo, cannot be the environments, or ""."""
    count = sites[sites != ""].nunique()
    without = (sites == "").sum()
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
