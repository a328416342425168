"""Telling a wildlife survey, which people only walk into, from a task that has people or vehicles as its classes."""

from collections.abc import Iterable

import pandas as pd

from shiftset.corpus.sources.doubts import BLANK, HOMO_SAPIENS, HUMAN, PERSON, VEHICLE, marks_of, words_of
from shiftset.corpus.sources.names import BINOMIAL, CLASSES, ENDINGS, has_scientific_name

# A label is known by its last word, so that a house mouse is an animal and a bird house is a thing.
WILD = (
    "aardvark agouti animal antelope ape armadillo baboon badger bandicoot bat bear beaver beetle bison blackbird boar "
    "bobcat buffalo bushbuck butterfly capybara caracal caribou chamois cheetah chimpanzee chipmunk civet coati "
    "cottontail cougar coyote crocodile crow curassow deer dingo dove duck duiker eagle echidna eland elephant elk emu "
    "finch fox frog gazelle genet giraffe goose gorilla grouse guineafowl gull hare hartebeest hawk hedgehog heron "
    "hippo hippopotamus hog hornbill hyena hyaena ibex iguana impala insect jackal jaguar jay kangaroo kiwi koala kudu "
    "lemur leopard lion lizard lynx macaque magpie mammal marmot marten mink mongoose monkey moose mouse muntjac "
    "ocelot opossum oryx ostrich otter owl paca panda pangolin parrot partridge peccary penguin pheasant pigeon "
    "polecat porcupine possum puma quail rabbit raccoon rat raven reindeer reptile rhino rhinoceros robin rodent "
    "sambar seal serval shrew skunk snake sparrow squirrel stoat tapir thrush tiger tinamou tit toad tortoise turkey "
    "turtle vole wallaby warbler warthog waterbuck weasel wildcat wildebeest wolf wolverine wombat woodchuck "
    "woodpecker wren zebra"
)
THINGS = (
    "aeroplane airplane automobile backpack bag ball bed bench book bottle bowl bridge building calculator castle "
    "chair clock computer cone couch crosswalk cup desk door furniture glove guitar hardhat hat headphone helicopter "
    "helmet house hydrant keyboard knife lamp laptop light mask mug phone piano pizza plane plate pole road rocket "
    "scooter ship shirt shoe sidewalk sign skyscraper sofa stool table taxi telephone television toilet train tram tv "
    "umbrella vest wardrobe watch window"
)
GROWN = (
    "apple banana barley bean beech birch cassava cherry corn cotton daisy grape maize mango maple oak pear pepper "
    "pine potato rice rose soybean spruce strawberry sunflower tomato tulip wheat"
)
IN_ANY_STREET = "background bird cat cow dog horse sheep"
LATIN = r"[a-z]{2,}(?:us|a|is|es|um|o|x) [a-z]{2,}(?:us|a|is|es|um|i|ae|o|x|ans|ens|or)"
ANIMALS_TO_A_THING = 5  # sets of everyday objects, such as CIFAR's, have up to three


def is_wildlife(labels: Iterable[str], as_survey: bool = False, fixed_cameras: bool = False) -> bool:
    """Whether these are the labels of a wildlife survey. `as_survey` says that the source is laid out as one."""
    names = pd.Series(sorted({words_of(label) for label in labels} - {""}), dtype="str")
    if names.str.fullmatch(HOMO_SAPIENS).any() or any(has_scientific_name(names, rank) for rank in ENDINGS):
        return True
    marks = marks_of(names, traps=True)
    traffic = names[marks.isin([PERSON, VEHICLE])]
    from_traps = as_survey or fixed_cameras or bool((marks == BLANK).any())
    others = names[(marks == "") | ((names == "animal") & from_traps)]  # elsewhere it heads cats and dogs too
    things = others[_end_in(others, THINGS)]
    wild = len(wild_animals(others.drop(things.index)))

    if traffic.empty and len(others) < 2 and not as_survey:  # the task is to tell `animal` from `empty`
        return False
    if wild and from_traps:
        return len(things) <= wild
    if wild:
        # Beside animals, `truck` is one more class, unless people are there too.
        passing = (marks == PERSON).any() or traffic.str.fullmatch("vehicles?").all()
        return bool(passing) and len(traffic) <= 2 * wild and len(things) * ANIMALS_TO_A_THING < wild

    # The other labels may be codes, or in another language. `human` is a zoologist's word, and `person` anyone's.
    says_human = bool(names.str.fullmatch(HUMAN).any())
    if not (says_human and from_traps):
        others = others[~_end_in(others, IN_ANY_STREET)]
    if len(things) or len(traffic) > 2 * len(others):
        return False
    if from_traps:
        return as_survey or len(traffic) > 0
    return says_human and len(others) > 1


def are_animals(labels: Iterable[str]) -> bool:
    """Whether some label is a known class of animals or an animal's English name, and none a class of other things."""
    names = pd.Series(sorted({words_of(label) for label in labels}), dtype="str")
    kingdoms = {CLASSES[name][0] for name in names.str.capitalize() if name in CLASSES}
    return kingdoms == {"Animalia"} if kingdoms else bool(_end_in(names, WILD).any())


def share_of_subjects(labels: pd.Series) -> float:
    """The share of the distinct labels that are known to name an animal, a plant, a thing, a person or a blank."""
    distinct = labels.drop_duplicates()
    names = distinct.map(words_of).astype("str")
    known = _end_in(names, f"{WILD} {GROWN} {THINGS} {IN_ANY_STREET}")
    are_binomials = distinct.str.fullmatch(BINOMIAL) & names.str.fullmatch(LATIN).any()
    return float((known | are_binomials | marks_of(distinct, traps=True).isin([PERSON, BLANK])).mean())


def wild_animals(names: pd.Series) -> pd.Series:
    """Those of the names, as `words_of` spells them, that are a wild animal's in English or look like a binomial."""
    return names[_end_in(names, WILD) | names.str.fullmatch(LATIN)]


def _end_in(names: pd.Series, nouns: str) -> pd.Series:
    return names.str.fullmatch(rf"(?:.* )?(?:{nouns.replace(' ', '|')})(?:e?s)?")
