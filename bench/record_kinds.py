"""Other kinds of records than `inputs.records`. Each function makes one row."""

import numpy as np
from support.writer import Instance, Store, Tensor, hash_of, vec

WORDS = [f"{number * 2654435761 % 26**5:x}"[: 2 + number % 7] for number in range(10_000)]


def ratings(random, number):
    return {"user": random.randrange(70_000), "item": random.randrange(10_000), "rating": random.randrange(11) / 2,
            "time": 10**9 + random.randrange(10**8)}  # fmt: skip


def images(random, number):
    return {"id": number, "file_path": f"val2014/COCO_val2014_{number:012d}.jpg", "width": random.randrange(200, 641),
            "height": random.randrange(200, 641), "split": random.choice(["train", "val", "test"]),
            "caption": " ".join(random.choices(WORDS, k=random.randrange(6, 14)))}  # fmt: skip


def sparse(random, number):
    return {"id": number} | {name: value for name, value in images(random, number).items() if random.random() < 0.8}


def polygons(random, number):
    def points(count):
        return [random.randrange(64_000) / 100 for _ in range(count)]

    row = {"id": number, "category_id": random.randrange(1, 91), "area": random.random() * 9e4, "bbox": points(4),
           "segmentation": [points(2 * random.randrange(3, 9)) for _ in range(random.choice([1, 1, 2]))]}  # fmt: skip
    return row | {"iscrowd": True} if random.random() < 0.1 else row


def questions(random, number):
    answers = [{"answer": random.choice(WORDS), "confidence": random.randrange(3)} for _ in range(3)]
    return {"question_id": number, "words": random.choices(WORDS, k=random.randrange(4, 10)), "answers": answers}


def sentence_pairs(random, number):
    def sentence(dtype):
        return np.array(random.choices(range(30_000), k=random.randrange(5, 30)), dtype)

    return {"id": number, "source": sentence(np.int32), "target": sentence(np.int64)}


def boxes(random, number):
    corners = np.float32([random.random() for _ in range(4 * random.randrange(1, 8))])
    return {"image": f"{number:06d}.jpg", "boxes": corners.reshape(-1, 4)}


def as_tds(rows):
    return vec([hash_of(row) for row in rows])


def as_instances(rows):
    return [Instance("dataset.Image", row) for row in rows]


def as_views(rows):
    """The matrices become views of one storage, as `narrow` makes them."""
    store = Store(np.concatenate([row["boxes"].ravel() for row in rows]))
    ends = np.cumsum([row["boxes"].size for row in rows]).tolist()
    return [
        row | {"boxes": Tensor(store, row["boxes"].shape, (4, 1), end - row["boxes"].size + 1)}
        for row, end in zip(rows, ends, strict=True)
    ]


KINDS = {
    "ratings": (ratings, list),
    "images": (images, list),
    "images, in tds": (images, as_tds),
    "images, as instances": (images, as_instances),
    "images, sparse": (sparse, list),
    "polygons": (polygons, list),
    "questions": (questions, list),
    "sentence pairs": (sentence_pairs, list),
    "boxes": (boxes, list),
    "boxes, as views": (boxes, as_views),
}
