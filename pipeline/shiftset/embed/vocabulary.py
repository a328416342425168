"""The phrases that photos are compared with. No scene phrase implies an animal, or it would sort photos by kind."""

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
FOREGROUNDS = ("bird", "mammal", "frog", "lizard", "fish", "snake")
ANIMALS = (*FOREGROUNDS, "turtle", "animal", "insect", "spider", "shark", "deer", "crab", "snail")


def _of_any_animal(*templates: str) -> list[str]:
    return [template.format(animal) for template in templates for animal in ANIMALS[:8]]


PROMPTS = {
    "animals": [f"a photo of a {animal}" for animal in ANIMALS],
    "scenery": [f"a photo of {phrase}" for phrases in SCENES.values() for phrase in phrases],
    "clear": _of_any_animal("a close-up photo of a {}", "a sharp, clear photo of a {}", "a portrait of a {}"),
    "distant": _of_any_animal(
        "a tiny {} far away in the distance",
        "a photo of a distant {}, barely visible",
        "a landscape with a very small {}",
    ),
    "hidden": _of_any_animal("a {} hidden and camouflaged", "a photo where the {} is hard to see"),
    "blurred": _of_any_animal("a blurry photo of a {}", "a low quality photo of a {}"),
}


def scene_prompts(phrase: str) -> list[str]:
    """The phrase alone, then behind each kind of animal."""
    return [f"a photo of {phrase}", *(f"a photo of a {kind}, with {phrase} as the background" for kind in FOREGROUNDS)]
