"""One made-up survey, and writers that put it in each of the formats that shiftset reads."""

import csv
import json
from datetime import datetime, timedelta
from itertools import product

import pandas as pd

TAXA = [
    ("Aves", "Passeriformes", "Corvidae", "Pica", "pica", "Magpie"),
    ("Aves", "Galliformes", "Phasianidae", "Perdix", "perdix", "Grey Partridge"),
    ("Mammalia", "Carnivora", "Canidae", "Vulpes", "vulpes", "Red Fox"),
    ("Mammalia", "Lagomorpha", "Leporidae", "Lepus", "europaeus", "Brown Hare"),
]
HUMAN = ("Mammalia", "Primates", "Hominidae", "Homo", "sapiens", "Human")
NOTHING = ("", "", "", "", "", "Blank")
NAMES = ["class", "order", "family", "genus", "epithet", "common"]
SITES = {"Brook": (51.125, 4.625), "Heath": (51.375, 4.875), "Marsh": (-33.625, 18.375), "Ridge": (52.875, -1.125)}
PHOTO_AND = {"a fox": TAXA[2], "a hare": TAXA[3], "a person": HUMAN, "nothing": NOTHING}
# Sequences that are to be left out: for each frame, what is seen in it.
ODD = [[["a person"]], [["a fox", "a person"]], [["a fox"], ["a person"]], [["a fox", "a hare"]], [["nothing"]]]


def survey(sequences=12):
    """A row for each thing seen in a frame. `wanted` marks the frames of one animal, of which a sequence has two."""
    plan = [(site, [[taxon]] * 2, True) for site, taxon, _ in product(SITES, TAXA, range(sequences))]
    plan += [("Brook", [[PHOTO_AND[seen] for seen in frame] for frame in frames], False) for frames in ODD]
    rows, photo = [], 70_000
    for sequence, (site, frames, wanted) in enumerate(plan, 9000):
        for number, taxa in enumerate(frames):
            photo += 1
            when = datetime(2021, 3, 1, 8) + timedelta(days=sequence - 9000, seconds=number)
            about = {"photo": str(photo), "sequence": str(sequence), "site": site, "when": str(when), "wanted": wanted}
            rows += [about | dict(zip(NAMES, taxon)) for taxon in taxa]
    seen = pd.DataFrame(rows)
    return seen.assign(
        file=seen["photo"] + ".JPG",
        binomial=(seen["genus"] + " " + seen["epithet"]).str.strip(),
        observer="by " + seen["site"].str[0],
        latitude=seen["site"].map(lambda site: SITES[site][0]),
        longitude=seen["site"].map(lambda site: SITES[site][1]),
    )


def save(file, columns, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).drop_duplicates().to_csv(file, index=False, **options)
    return file


def of_one_taxon(seen):
    """What a naturalist would upload: the wanted frames, and the one of a person alone."""
    return seen[seen["wanted"] | (seen["sequence"] == seen["sequence"][~seen["wanted"]].min())]


def inaturalist(seen, folder):
    seen = of_one_taxon(seen)
    columns = {"id": "1" + seen["photo"], "observed_on": seen["when"].str[:10], "user_login": seen["observer"]}
    columns |= {"license": "CC-BY", "image_url": "https://example.org/photos/" + seen["photo"] + "/medium.jpeg?15"}
    columns |= {"description": 'a "note",\nin two lines', "place_guess": "1 Mill Lane"}
    columns |= {"latitude": seen["latitude"], "longitude": seen["longitude"], "scientific_name": seen["binomial"]}
    columns |= {"taxon_kingdom_name": "Animalia", "taxon_phylum_name": "Chordata"}
    columns |= {f"taxon_{rank}_name": seen[rank] for rank in NAMES[:4]} | {"taxon_species_name": seen["binomial"]}
    return save(folder / "observations-1.csv", columns)


def darwin_core(seen, folder):
    seen = of_one_taxon(seen)
    occurrences = {"gbifID": seen["sequence"], "occurrenceRemarks": '"seen twice', "recordedBy": seen["observer"]}
    occurrences |= {"eventDate": seen["when"].str[:10] + "/2022-12-31", "scientificName": seen["binomial"] + " L."}
    occurrences |= {"decimalLatitude": seen["latitude"], "decimalLongitude": seen["longitude"], "kingdom": "Animalia"}
    occurrences |= {rank: seen[rank] for rank in NAMES[:4]} | {"specificEpithet": seen["epithet"]}
    media = {"gbifID": seen["sequence"], "type": "StillImage", "license": "CC-BY"}
    media |= {"identifier": "https://example.org/photos/" + seen["photo"] + "/original.jpg"}

    def part(tag, key, name, kind, columns):
        save(folder / name, columns, sep="\t", quoting=csv.QUOTE_NONE, quotechar=None)
        fields = "".join(f'<field index="{at}" term="http://example.org/{term}"/>' for at, term in enumerate(columns))
        dialect = r'encoding="UTF-8" fieldsTerminatedBy="\t" fieldsEnclosedBy="" ignoreHeaderLines="1"'
        files = f"<files><location>{name}</location></files>"
        return f'<{tag} {dialect} rowType="{kind}">{files}<{key} index="0"/>{fields}</{tag}>'

    core = part("core", "id", "occurrence.txt", "http://rs.tdwg.org/dwc/terms/Occurrence", occurrences)
    extension = part("extension", "coreid", "multimedia.txt", "http://rs.gbif.org/terms/1.0/Multimedia", media)
    (folder / "meta.xml").write_text(f'<archive xmlns="http://rs.tdwg.org/dwc/text/">{core}{extension}</archive>')
    return folder


def wildlife_insights(seen, folder):
    images = {"project_id": 1, "deployment_id": seen["site"], "image_id": "id-" + seen["photo"]}
    images |= {"filename": seen["file"], "location": "gs://bucket/" + seen["site"] + "/id-" + seen["photo"] + ".jpg"}
    images |= {"sequence_id": seen["sequence"], "is_blank": (seen["common"] == "Blank").astype(int)}
    images |= {rank: seen[rank] for rank in NAMES[:4]} | {"species": seen["epithet"], "common_name": seen["common"]}
    save(folder / "images.csv", images | {"timestamp": seen["when"], "license": "CC-BY"})
    deployments = {"project_id": 1, "deployment_id": seen["site"], "placename": "near " + seen["site"]}
    deployments |= {"latitude": seen["latitude"], "longitude": seen["longitude"], "recorded_by": seen["observer"]}
    save(folder / "deployments.csv", deployments)
    return folder


def camtrap_dp(seen, folder):
    """Wanted sequences are observed as events, whose times are in UTC; the others frame by frame."""
    deployment, moments = "d-" + seen["site"], pd.to_datetime(seen["when"])
    media = {"mediaID": "m" + seen["photo"], "deploymentID": deployment}
    media |= {"timestamp": moments.dt.strftime("%Y-%m-%dT%H:%M:%S+02:00"), "fileName": seen["file"]}
    save(folder / "media.csv", media | {"filePath": "https://example.org/" + seen["photo"] + "/file"})
    in_utc = (moments - timedelta(hours=2)).dt.strftime("%Y-%m-%dT%H:%M:%SZ").groupby(seen["sequence"])
    observations = {"deploymentID": deployment, "mediaID": media["mediaID"].mask(seen["wanted"], "")}
    observations |= {"eventID": seen["sequence"], "eventStart": in_utc.transform("min")}
    observations |= {"eventEnd": in_utc.transform("max"), "scientificName": seen["binomial"]}
    observations |= {"observationLevel": seen["wanted"].map({True: "event", False: "media"})}
    observations |= {"observationType": seen["common"].map({"Human": "human", "Blank": "blank"}).fillna("animal")}
    save(folder / "observations.csv", observations)
    deployments = {"deploymentID": deployment, "locationName": seen["site"], "setupBy": seen["observer"]}
    save(folder / "deployments.csv", deployments | {"latitude": seen["latitude"], "longitude": seen["longitude"]})
    resources = [{"name": name, "path": f"{name}.csv"} for name in ("deployments", "media", "observations")]
    licences = [{"name": "CC0", "scope": "data"}, {"name": "CC-BY", "scope": "media"}]
    (folder / "datapackage.json").write_text(json.dumps({"resources": resources, "licenses": licences}))
    return folder


def coco(seen, folder):
    names = {name: number for number, name in enumerate(seen["common"].replace("Blank", "empty").unique())}
    images, annotations = {}, []
    for row in seen.assign(common=seen["common"].replace("Blank", "empty")).to_dict("records"):
        image = {"id": int(row["photo"]), "file_name": f"{row['site']}/{row['file']}", "width": 960, "height": 720}
        image |= {"location": row["site"], "seq_id": row["sequence"], "datetime": row["when"], "license": 4}
        images[row["photo"]] = image | {key: row[key] for key in ("latitude", "longitude")}
        images[row["photo"]]["rights_holder"] = row["observer"]
        annotations.append({"image_id": image["id"], "category_id": names[row["common"]], "bbox": [0, 180, 480, 360]})
    categories = [{"id": number, "name": name} for name, number in names.items()]
    document = {"images": list(images.values()), "annotations": annotations, "categories": categories}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "survey.json").write_text(json.dumps(document | {"licenses": [{"id": 4, "name": "CC-BY"}]}))
    return folder / "survey.json"


def bioclip(seen, folder):
    seen = of_one_taxon(seen)
    columns = {"": seen["photo"], "kingdom": "Animalia", "phylum": "Chordata", "cls": seen["class"]}
    columns |= {rank: seen[rank] for rank in NAMES[1:4]} | {"species": seen["epithet"]}
    return save(folder / "metadata.csv", columns | {"filepath": "batch/" + seen["file"], "class": seen["binomial"]})


OWN_COLUMNS = {"path": "photos/{Nr}.jpg", "class": "Klasse", "order": "Ordnung", "species": "{Gattung} {Art}"}
OWN_COLUMNS |= {"site": "Ort", "group": "Serie", "date": "Zeit", "rights_holder": "Von", "license": "Lizenz"}
OWN_COLUMNS |= {"latitude": "Breite", "longitude": "Länge"}


def own_table(seen, folder):
    """Its meaning is in OWN_COLUMNS."""
    columns = {"Nr": seen["photo"], "Klasse": seen["class"], "Ordnung": seen["order"], "Gattung": seen["genus"]}
    columns |= {"Art": seen["epithet"], "Ort": seen["site"], "Serie": seen["sequence"], "Zeit": seen["when"]}
    columns |= {"Von": seen["observer"], "Lizenz": "CC-BY", "Breite": seen["latitude"], "Länge": seen["longitude"]}
    return save(folder / "funde.csv", columns, sep=";", decimal=",", encoding="cp1252")
