"""Small likenesses of the ways in which public data sets are laid out, each with the class of every photo."""

import json
from dataclasses import dataclass, field
from itertools import product

import pandas as pd

CLASSES = ("bowl", "lamp", "vase")
SPLITS = ("train", "val", "test")
COUNT = 12  # photos in each class
NUMBERS = [(at, name, at * COUNT + n) for (at, name), n in product(enumerate(CLASSES), range(COUNT))]


@dataclass
class Layout:
    truth: dict[str, str]  # the class of each photo that is to be listed
    files: dict[str, str] = field(default_factory=dict)  # all other files, with their text
    source: str = "."
    asks: bool = False  # whether it has several plausible readings
    groups: int = 0  # how many individuals it has

    def write(self, root):
        for path, text in (dict.fromkeys(self.truth, "") | self.files).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text, encoding="utf-8")
        return root / self.source


def fields(at, name, n):
    return {
        "name": name,
        "at": at,
        "n": n,
        "initial": name[0],
        "split": SPLITS[n % 3],
        "half": SPLITS[2 * (n % 2)],
        "style": ("art", "photo")[n % 2],
        "letter": "xy"[n % 2],
        "odd": n % 2,
        "third": n % 3 + 1,
        "pair": n // 2,
        "grade": ("mild", "severe")[n % 2],
        "month": ("May", "June")[n % 2],
        "parte": ("entrenamiento", "prueba")[n % 2],
        "binomial": ("Fagus sylvatica", "Quercus robur", "Acer campestre")[at],
        "model": ("Boeing 737", "Airbus A320", "Cessna 172")[at],
        "code": f"{n // 2 * 7919 + 0xA0B00:x}",
        "price": n // 2 * 1.25 if n < 12 else n // 2,
        "opinion": name if n % 7 else "lamp",
        "shared": ("crane", "crane", "kite")[at],
        "flag": int(n % 6 == 0),
        "synset": f"n0{at}44",
        **{other: int(other == name) for other in CLASSES},
    }


def photos(pattern):
    return {pattern.format(**fields(*row)): row[1] for row in NUMBERS}


def empty(pattern):
    return dict.fromkeys(photos(pattern), "")


def lines(header, pattern, split=None):
    rows = [fields(*row) for row in NUMBERS]
    body = [pattern.format(**row) for row in rows if split in (None, row["split"])]
    return "\n".join([header, *body] if header else body) + "\n"


def per_split(file, header, pattern):
    return {file.format(split): lines(header, pattern, split) for split in SPLITS}


def coco(split, names=CLASSES):
    rows = [row for row in (fields(*row) for row in NUMBERS) if split in (None, row["split"])]
    return json.dumps(
        {
            "images": [{"id": row["n"], "file_name": f"{row['n']}.jpg"} for row in rows],
            "annotations": [{"image_id": row["n"], "category_id": row["at"]} for row in rows],
            "categories": [{"id": at, "name": name} for at, name in enumerate(names)],
        }
    )


FLAT = photos("images/{n}.jpg")
BY_SPLIT = photos("{split}/{n}.jpg")
MASKS = empty("ground_truth/{name}/{n}_mask.png")
AS_JSON = pd.DataFrame({"image": list(FLAT), "choice": list(FLAT.values())}).to_json(orient="records")

LAYOUTS = {
    "imagenet": Layout(photos("{split}/{synset}/{n}.JPEG"), {"words.txt": "n0044 bowl\n"}),
    "tiny imagenet": Layout(
        photos("train/{synset}/images/{n}.JPEG"), empty("val/images/v{n}.JPEG") | empty("train/{synset}/boxes.txt")
    ),
    "imagenet-c": Layout(photos("{style}/{third}/{synset}/{n}.JPEG"), asks=True),
    "pacs": Layout(photos("kfold/{style}/{name}/{n}.jpg")),
    "vlcs": Layout(photos("{style}/{split}/{at}/{n}.jpg")),
    "office-31": Layout(photos("{style}/images/{name}/{n}.jpg")),
    "intel scenes": Layout(photos("seg_{half}/seg_{half}/{name}/{n}.jpg"), empty("seg_pred/seg_pred/{n}.jpg")),
    "state farm": Layout(photos("imgs/train/c{at}/{n}.jpg"), empty("imgs/test/t{n}.jpg")),
    "gtsrb": Layout(photos("Images/0000{at}/{n}.ppm"), {"Images/00000/GT.csv": "Filename;ClassId\n0.ppm;0\n1.ppm;0"}),
    "sun397": Layout(photos("{initial}/{name}/{n}.jpg"), asks=True),
    "histology by patient": Layout(photos("patient{pair}/{name}/{n}.png"), asks=True, groups=18),
    "frames by video": Layout(photos("{name}/video_{pair}/{n}.png"), asks=True, groups=18),
    "faces": Layout(photos("subject{at}/{n}.pgm")),
    "classes by year": Layout(photos("{name}/202{third}/{n}.jpg"), asks=True),
    "classes by view": Layout(photos("{name}/{third}/{n}.jpg"), asks=True),
    "lettered batches": Layout(photos("{name}/{letter}/{n}.jpg"), asks=True),
    "batches from 0": Layout(photos("{name}/{odd}/{n}.jpg"), asks=True),
    "plantvillage": Layout(photos("color/{name}/{n}.jpg") | photos("grayscale/{name}/{n}.jpg"), asks=True),
    "folds": Layout(photos("fold_{third}/{name}/{n}.jpg"), asks=True),
    "mvtec": Layout(photos("{half}/{name}/{n}.png"), MASKS, asks=True),
    "busi": Layout(photos("{name}/{name} ({n}).png"), empty("{name}/{name} ({n})_mask.png"), asks=True),
    "covid radiography": Layout(photos("{name}/images/{n}.png"), empty("{name}/masks/{n}.png"), asks=True),
    "samples beside splits": Layout(photos("{half}/{name}/{n}.jpg"), empty("samples/{name}/s{n}.jpg"), asks=True),
    "a copy inside": Layout(photos("{name}/{n}.jpg"), {"flowers/bowl/1.jpg": "", "flowers/lamp/1.jpg": ""}, asks=True),
    "dogs against cats": Layout(photos("train/{name}.{n}.jpg"), asks=True),
    "cub": Layout(
        photos("images/00{at}.{name}/{n}.jpg"),
        {"images.txt": lines("", "{n} 00{at}.{name}/{n}.jpg"), "image_class_labels.txt": lines("", "{n} {at}")},
    ),
    "domainnet": Layout(photos("{style}/{name}/{n}.jpg"), per_split("{}.txt", "", "{style}/{name}/{n}.jpg {at}"), "."),
    "office-home list": Layout(
        photos("Real World/{n}.jpg"), {"list.txt": lines("", "Real World/{n}.jpg {at}")}, "list.txt"
    ),
    "lists for each split": Layout(FLAT, per_split("{}.txt", "", "images/{n}.jpg\t{name}")),
    "no header": Layout(FLAT, {"t.csv": lines("", "images/{n}.jpg,{name}")}, "t.csv"),
    "list with boxes": Layout(FLAT, {"t.txt": lines("", "{n}.jpg\t{synset}\t0\t{n}\t9\t9")}, "t.txt", asks=True),
    "imagefolder": Layout(BY_SPLIT, per_split("{}/metadata.csv", "file_name,label", "{n}.jpg,{name}")),
    "imagefolder in json lines": Layout(
        BY_SPLIT, per_split("{}/metadata.jsonl", "", '{{"file_name": "{n}.jpg", "label": [{at}]}}')
    ),
    "imagefolder with captions": Layout(
        photos("{name}/{n}.jpg"), {"metadata.csv": lines("file_name,text", "{name}/{n}.jpg,photo {n}")}
    ),
    "folders that are not the labels": Layout(
        photos("{style}/{n}.jpg"), {"metadata.csv": lines("file_name,label", "{style}/{n}.jpg,{name}")}, asks=True
    ),
    "roboflow classes": Layout(
        BY_SPLIT, per_split("{}/_classes.csv", "filename, bowl, lamp, vase", "{n}.jpg, {bowl}, {lamp}, {vase}")
    ),
    "roboflow tensorflow": Layout(
        BY_SPLIT,
        per_split(
            "{}/_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax", "{n}.jpg,99,99,{name},1,1,{n},9"
        ),
    ),
    "roboflow coco": Layout(BY_SPLIT, {f"{split}/_annotations.coco.json": coco(split) for split in SPLITS}),
    "coco 2017": Layout(
        photos("{split}2017/{n}.jpg"), {f"annotations/instances_{split}2017.json": coco(split) for split in SPLITS}
    ),
    "coco with namesakes": Layout(FLAT, {"set.json": coco(None, ["crane", "crane", "kite"])}, asks=True),
    "kaggle": Layout(
        photos("train/a{n}.jpg"),
        {"labels.csv": lines("id,breed", "a{n},{name}"), "sample_submission.csv": lines("id,breed", "b{n},bowl")}
        | empty("test/b{n}.jpg"),
    ),
    "kaggle with two of each id": Layout(
        photos("train/{n}.jpg"), {"train.csv": lines("id,label", "{n},{at}")} | empty("test/{n}.jpg"), asks=True
    ),
    "a test folder without labels": Layout(photos("train/{name}/{n}.jpg"), empty("test/unknown/t{n}.jpg")),
    "kaggle with masks": Layout(FLAT, {"t.csv": lines("id,target", "{n},{at}")} | empty("masks/{n}.png")),
    "ham10000": Layout(
        photos("images_part_{third}/I{n}.jpg"),
        {"metadata.csv": lines("lesion_id,image_id,dx,dx_type,age", "H{pair},I{n},{name},{style},{pair}")},
        groups=18,
    ),
    "isic 2019": Layout(
        photos("ISIC_Input/I{n}.jpg"),
        {"truth.csv": lines("image,MEL,NV,BCC,UNK", "I{n},{bowl}.0,{lamp}.0,{vase}.0,0.0")},
    ),
    "isic 2020": Layout(
        FLAT,
        {"train.csv": lines("image_name,patient_id,diagnosis,target", "{n},IP{pair},{name},{bowl}")},
        asks=True,
        groups=18,
    ),
    "chexpert": Layout(
        photos("train/patient{pair}/study1/{n}.jpg"),
        {"train.csv": lines("Path,Edema,Fracture,Kind", "train/patient{pair}/study1/{n}.jpg,1.0,{bowl},{name}")},
        "train.csv",
        asks=True,
        groups=18,
    ),
    "wilds": Layout(
        FLAT, {"metadata.csv": lines("img_id,img_filename,y,place", "{n},images/{n}.jpg,{at},{third}")}, asks=True
    ),
    "cifar-100": Layout(FLAT, {"t.csv": lines("file,fine_label,coarse_label", "{n}.jpg,{name},{bowl}")}, asks=True),
    "codes of an unknown kind": Layout(
        FLAT, {"t.csv": lines("path,label,Proband", "images/{n}.jpg,{name},P{pair}")}, asks=True, groups=18
    ),
    "two versions of the labels": Layout(
        FLAT,
        {
            "old.csv": lines("path,label", "images/{n}.jpg,{style}"),
            "new.csv": lines("path,label", "images/{n}.jpg,{at}"),
        },
        asks=True,
    ),
    "partly labelled": Layout(
        FLAT,
        {"t.csv": lines("path,label", "images/{n}.jpg,{at}") + lines("", "images/x{n}.jpg,-1")}
        | empty("images/x{n}.jpg"),
        asks=True,
    ),
    "classes by place": Layout(photos("{name}/{style}/{n}.jpg"), asks=True),
    "species by place": Layout(photos("{binomial}/{style}/{n}.jpg"), asks=True),
    "classes by severity": Layout(photos("{synset}/{grade}/{n}.jpg"), asks=True),
    "classes by month": Layout(photos("{synset}/{month}/{n}.jpg"), asks=True),
    "lettered parts": Layout(photos("{synset}/part_{letter}/{n}.jpg"), asks=True),
    "hashed patients": Layout(photos("{name}/{code}/{n}.jpg"), asks=True, groups=18),
    "numbered patients and classes": Layout(photos("88{pair}/{at}/{n}.jpg"), asks=True, groups=18),
    "splits in spanish": Layout(photos("{name}/{parte}/{n}.jpg")),
    "a licence that lists the photos": Layout(
        photos("{name}/{n}.jpg"), {"LICENSE.txt": lines("", "{name}/{n}.jpg CC-BY by user{n}")}
    ),
    "list under a title": Layout(FLAT, {"t.txt": lines("# Pots, second try", "images/{n}.jpg {at}")}, "t.txt"),
    "list of labels with numbers": Layout(FLAT, {"t.txt": lines("", "images/{n}.jpg {model}")}, "t.txt"),
    "list without suffixes": Layout(FLAT, {"t.txt": lines("", "{n} {model}")}, "t.txt"),
    "one-hot from numpy": Layout(FLAT, {"t.csv": lines("file,a,b,c", "{n}.jpg,{bowl:e},{lamp:e},{vase:e}")}, "t.csv"),
    "one-hot beside a flag": Layout(
        FLAT, {"t.csv": lines("file,a,b,c,is_valid", "{n}.jpg,{bowl},{lamp},{vase},{flag}")}, asks=True
    ),
    "a second rater": Layout(FLAT, {"t.csv": lines("file,label,checked", "{n}.jpg,{opinion},{name}")}, asks=True),
    "a model's answers": Layout(FLAT, {"t.csv": lines("file,label,prediction", "{n}.jpg,{name},{opinion}")}),
    "namesake synsets": Layout(FLAT, {"t.csv": lines("file,synset,label", "{n}.jpg,{synset},{shared}")}, asks=True),
    "amounts that repeat": Layout(FLAT, {"t.csv": lines("file,label,preis", "{n}.jpg,{name},{price}")}),
    "an id with `date` inside": Layout(
        FLAT, {"t.csv": lines("file,label,candidate_id", "{n}.jpg,{name},{pair}")}, asks=True, groups=18
    ),
    "question marks": Layout(
        FLAT,
        {"t.csv": lines("file,label", "{n}.jpg,{name}") + lines("", "x{n}.jpg,?")} | empty("images/x{n}.jpg"),
        asks=True,
    ),
    "label studio": Layout(FLAT, {"export.json": AS_JSON}),
    "nih": Layout(
        FLAT,
        {"t.csv": lines("Image Index,Finding Labels", "{n}.jpg,{name}") + lines("", "x{n}.jpg,bowl|lamp")}
        | empty("images/x{n}.jpg"),
    ),
    "plant pathology": Layout(
        FLAT,
        {"t.csv": lines("image,labels", "{n}.jpg,{name}") + lines("", "x{n}.jpg,bowl lamp")} | empty("images/x{n}.jpg"),
    ),
}

# Those that cannot be read, with their files and what the refusal says.
UNREAD = {
    "yolo": (empty("{split}/images/{n}.jpg") | empty("{split}/labels/{n}.txt"), "annotations for each photo"),
    "voc": (empty("JPEGImages/{n}.jpg") | empty("Annotations/{n}.xml"), "annotations for each photo"),
    "labelme": (empty("{n}.jpg") | empty("{n}.json"), "annotations for each photo"),
    "flowers-102": (empty("jpg/image_{n}.jpg") | {"imagelabels.mat": ""}, "not in class folders.*imagelabels.mat"),
    "from a phone": (empty("{name}/{n}.HEIC"), "HEIC photos.*Convert"),
    "half from a phone": (empty("{name}/{n}.HEIC") | empty("{name}/x{n}.jpg"), "36 of 72 photos.*HEIC"),
    "dicom": (empty("{name}/{n}.dcm"), "medical scans"),
    "tfrecords": ({"train-00.tfrec": ""}, "packed arrays"),
    "webdataset": ({"shard-00.tar": ""}, "archives.*Unpack"),
    "workbook": (empty("images/{n}.jpg") | {"labels.xlsx": ""}, "workbooks.*CSV"),
}
