"""Taxa in words, for encoders that read text."""

import pandas as pd

from shiftset.schema.taxonomy import UNKNOWN

# CLIP knows everyday words far better than Latin ones. Other taxa are named as the source spells them.
EVERYDAY = {
    "Aves": "bird",
    "Mammalia": "mammal",
    "Amphibia": "amphibian",
    "Reptilia": "reptile",
    "Actinopterygii": "fish",
    "Insecta": "insect",
    "Passeriformes": "songbird",
    "Anseriformes": "duck or goose",
    "Charadriiformes": "shorebird or gull",
    "Accipitriformes": "hawk or eagle",
    "Pelecaniformes": "heron or ibis",
    "Galliformes": "pheasant or fowl",
    "Piciformes": "woodpecker",
    "Strigiformes": "owl",
    "Anura": "frog or toad",
    "Caudata": "salamander",
    "Artiodactyla": "deer, antelope or cow",
    "Carnivora": "cat, dog, bear or seal",
    "Diprotodontia": "kangaroo or koala",
    "Lagomorpha": "rabbit",
    "Primates": "monkey",
    "Rodentia": "squirrel or mouse",
    "Squamata": "lizard or snake",
    "Testudines": "turtle",
    "Lepidoptera": "butterfly or moth",
    "Coleoptera": "beetle",
    "Odonata": "dragonfly",
}
THINGS = (
    *("vehicle", "aeroplane", "boat", "building", "tool", "machine", "piece of furniture", "musical instrument"),
    *("household object", "meal", "person", "plant", "mushroom", "landscape", "texture", "sign"),
)


def describe(*taxa: str) -> str:
    """A prompt for a taxon, or for a kind and the class that it is of."""
    named = [taxon for taxon in taxa if taxon not in UNKNOWN]
    return "a photo of a " + ", a type of ".join(EVERYDAY.get(taxon, taxon.replace("_", " ")) for taxon in named)


def kind_prompts(rows: pd.DataFrame, class_rank: str, kind_rank: str) -> list[str]:
    """A prompt for each kind among `rows`."""
    kinds = rows[[kind_rank, class_rank] if kind_rank else [class_rank]].drop_duplicates()
    return [describe(*taxa) for taxa in sorted(kinds.itertuples(index=False))]
