"""The phrases that photos are compared with. No scene phrase implies an animal, or it would sort photos by kind."""

from collections.abc import Mapping, Sequence

# What cleaning tells animals from. These phrases are in the key of the photo cache.
SCENES = {
    "sky": ["the blue sky", "a grey overcast sky", "the open sky"],
    "foliage": [
        "green leaves",
        "tree branches",
        "dense bushes",
        "a forest",
        "bare twigs",
        "a tree trunk",
        "blurred woods",
    ],
    "grass": ["green grass", "a dry grassland", "a meadow", "reeds", "blurred greenery"],
    "ground": ["bare soil", "sand", "rocks", "gravel", "dead leaves on the ground", "asphalt pavement", "mud"],
    "water": ["the surface of a lake", "the sea with waves", "a pond", "rippling water"],
    "underwater": ["an underwater scene", "a coral reef", "the sea floor"],
    "hand": ["a human hand", "fingers"],
    "snow": ["snow", "ice"],
    "plain": ["a plain white background", "black darkness"],
    "built": ["a wall", "a fence", "a room indoors"],
}

# What environments are made of. It has no "fingers", which CLIP sees in any white background.
BACKGROUNDS = {
    "sky": [
        *SCENES["sky"],
        *("clouds", "a pale white sky", "power lines against the sky", "bare branches against the sky"),
    ],
    "foliage": [*SCENES["foliage"], "tree bark", "a large leaf", "pine needles", "flowers"],
    "grass": ["green grass", "a dry grassland", "a meadow", "reeds", "a lawn", "tall dry grass"],
    "ground": [*SCENES["ground"], "a stone surface", "a sandy beach", "concrete", "leaf litter", "a dirt road"],
    "water": [
        *SCENES["water"],
        *("murky water", "a river", "shallow water with reflections", "a shoreline with shallow water", "a marsh"),
    ],
    "underwater": [*SCENES["underwater"], "an aquarium", "a river bed under water"],
    "hand": ["a human hand", "the palm of a hand", "a person holding something", "an arm"],
    "snow": SCENES["snow"],
    "plain": [*SCENES["plain"], "a plain black background"],
    "built": [
        *SCENES["built"],
        *("wooden planks", "a metal railing", "a building", "a plastic container"),
        *("a hanging feeder", "a roof", "a window", "a wooden deck"),
    ],
}
NOT_NATURE = ("plain", "built")

# Rivals of the scenes when an environment is named. Without them every picture would be most like some scene.
NO_SCENE = "no scene"
NOT_SCENES = ["random noise", "television static", "colourful blotches", "printed text", "a product", "fur", "feathers"]

FOREGROUNDS = ("bird", "mammal", "frog", "lizard", "fish", "snake")
ANIMALS = (*FOREGROUNDS, "turtle", "animal", "insect", "spider", "shark", "deer", "crab", "snail")

# How a picture was made. These name the environments of a source that the scenes do not fit.
PHOTOS = "photos"
STYLES = {
    PHOTOS: "a photo of {}",
    "product shots": "a product photo of {} on a white background",
    "paintings": "a painting of {}",
    "cartoons": "a cartoon of {}",
    "sketches": "a black and white sketch of {}",
    "clip art": "a clip art icon of {}",
    "renderings": "a 3D rendering of {}",
    "diagrams": "a diagram of {}",
    "medical scans": "an X-ray or MRI scan of {}",
    "microscope images": "a microscope image of {}",
}
SUBJECTS = ("something", "an animal", "a person", "an object", "a machine", "a house")


def _of_any_animal(*templates: str) -> list[str]:
    return [template.format(animal) for template in templates for animal in ANIMALS[:8]]


PROMPTS = {
    "animals": [f"a photo of a {animal}" for animal in ANIMALS],
    "scenery": [f"a photo of {phrase}" for phrases in SCENES.values() for phrase in phrases],
    "clear": _of_any_animal("a close-up photo of a {}", "a sharp, clear photo of a {}", "a portrait of a {}"),
    "hidden": _of_any_animal("a {} hidden and camouflaged", "a photo where the {} is hard to see"),
    "styles": [template.format(subject) for template in STYLES.values() for subject in SUBJECTS],
}


def scene_list(own: Mapping[str, Sequence[str]] | None) -> dict[str, Sequence[str]]:
    """The phrases that clustering uses for each scene, which are `own` if a user gave any, and for no scene."""
    return {**(own or BACKGROUNDS), NO_SCENE: NOT_SCENES}


def scene_prompts(phrase: str) -> list[str]:
    """The phrase alone, then behind each kind of animal."""
    return [f"a photo of {phrase}", *(f"a photo of a {kind}, with {phrase} as the background" for kind in FOREGROUNDS)]
