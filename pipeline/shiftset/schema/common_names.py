"""Common names for the classes and orders that photos are most often of."""

import re

COMMON = {
    # Kingdoms, phyla and classes
    "Animalia": "animals", "Plantae": "plants", "Chordata": "chordates", "Arthropoda": "arthropods",
    "Mollusca": "molluscs", "Echinodermata": "echinoderms", "Tracheophyta": "vascular plants",
    "Aves": "birds", "Mammalia": "mammals", "Amphibia": "amphibians", "Reptilia": "reptiles",
    "Actinopterygii": "ray-finned fishes", "Elasmobranchii": "sharks and rays", "Ascidiacea": "sea squirts",
    "Insecta": "insects", "Arachnida": "arachnids", "Malacostraca": "crabs and allies", "Diplopoda": "millipedes",
    "Chilopoda": "centipedes", "Gastropoda": "snails and slugs", "Bivalvia": "bivalves",
    "Cephalopoda": "octopuses and squids", "Asteroidea": "starfishes", "Echinoidea": "sea urchins",
    "Anthozoa": "corals and anemones", "Magnoliopsida": "dicots", "Liliopsida": "monocots", "Pinopsida": "conifers",
    "Polypodiopsida": "ferns", "Bryopsida": "mosses", "Agaricomycetes": "mushrooms", "Lecanoromycetes": "lichens",
    # Birds
    "Accipitriformes": "hawks and eagles", "Anseriformes": "ducks and geese",
    "Apodiformes": "swifts and hummingbirds", "Bucerotiformes": "hornbills and hoopoes",
    "Caprimulgiformes": "nightjars and allies", "Casuariiformes": "emus and cassowaries",
    "Cathartiformes": "New World vultures", "Charadriiformes": "shorebirds and gulls", "Ciconiiformes": "storks",
    "Columbiformes": "pigeons and doves", "Coraciiformes": "kingfishers and allies", "Cuculiformes": "cuckoos",
    "Falconiformes": "falcons", "Galliformes": "gamebirds", "Gaviiformes": "loons", "Gruiformes": "cranes and rails",
    "Otidiformes": "bustards", "Passeriformes": "perching birds", "Pelecaniformes": "herons, ibises and pelicans",
    "Phoenicopteriformes": "flamingos", "Piciformes": "woodpeckers and toucans", "Podicipediformes": "grebes",
    "Procellariiformes": "albatrosses and petrels", "Psittaciformes": "parrots", "Sphenisciformes": "penguins",
    "Strigiformes": "owls", "Struthioniformes": "ostriches", "Suliformes": "cormorants and gannets",
    "Trogoniformes": "trogons",
    # Mammals
    "Artiodactyla": "even-toed ungulates", "Carnivora": "carnivorans", "Cetacea": "whales and dolphins",
    "Chiroptera": "bats", "Cingulata": "armadillos", "Dasyuromorphia": "carnivorous marsupials",
    "Didelphimorphia": "opossums", "Diprotodontia": "kangaroos, koalas and possums",
    "Eulipotyphla": "hedgehogs, moles and shrews", "Hyracoidea": "hyraxes", "Lagomorpha": "rabbits and hares",
    "Monotremata": "platypuses and echidnas", "Perissodactyla": "horses, rhinos and tapirs",
    "Pilosa": "sloths and anteaters", "Primates": "monkeys, apes and lemurs", "Proboscidea": "elephants",
    "Rodentia": "rodents", "Sirenia": "sea cows",
    # Other vertebrates
    "Anura": "frogs and toads", "Caudata": "salamanders", "Crocodylia": "crocodilians",
    "Squamata": "lizards and snakes", "Testudines": "turtles", "Anguilliformes": "eels",
    "Cypriniformes": "carps and minnows", "Perciformes": "perch-like fishes", "Salmoniformes": "salmon and trout",
    "Siluriformes": "catfishes", "Syngnathiformes": "seahorses and pipefishes",
    "Tetraodontiformes": "puffers and triggerfishes",
    # Invertebrates and plants
    "Araneae": "spiders", "Coleoptera": "beetles", "Decapoda": "crabs, lobsters and shrimps", "Diptera": "flies",
    "Hemiptera": "true bugs", "Hymenoptera": "bees, wasps and ants", "Lepidoptera": "butterflies and moths",
    "Mantodea": "mantises", "Nudibranchia": "sea slugs", "Odonata": "dragonflies and damselflies",
    "Orthoptera": "grasshoppers and crickets", "Asparagales": "orchids, irises and allies",
    "Asterales": "daisies and allies", "Fabales": "legumes and allies", "Nymphaeales": "water lilies",
    "Poales": "grasses and sedges", "Rosales": "roses and allies",
}  # fmt: skip
WORD = re.compile(r"\b[A-Z][a-z]+\b")


def with_common_names(text: str) -> str:
    """`Aves (birds)` for each `Aves`."""
    return WORD.sub(lambda word: f"{word[0]} ({COMMON[word[0]]})" if word[0] in COMMON else word[0], text)
