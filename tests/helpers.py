"""Data, tiny encoders and independent answers that several test modules use."""

import json
import re
import string
import subprocess
import sys
import time
from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from skcl import RAILDual, RAILPrimal, load
from skcl.classifier import embedder_of, head_of

ROOT = Path(__file__).parent.parent
COLOURS = {"red": (220, 40, 40), "green": (40, 200, 60), "blue": (40, 60, 220)}
MARKUP = '=1+"<img src=x onerror="document.title=1">, </script>é'

ADAPTERS = {
    "dual": lambda **params: RAILDual(**params),
    "primal": lambda **params: RAILPrimal(**{"n_components": 60} | params),
    "folded": lambda **params: RAILPrimal(**{"n_components": 60, "buffer_size": 0} | params),
    "mixed": lambda **params: RAILPrimal(**{"n_components": 60, "buffer_size": 7} | params),
    "kept": lambda **params: RAILPrimal(
        **{"n_components": 60, "buffer_size": 7, "keep_rows": True} | params
    ),
}


def blobs(n=60, classes=3, width=6, seed=0, noise=0.5):
    centres = np.random.default_rng(99).normal(size=(classes, width))
    y = np.arange(n) % classes
    return centres[y] + noise * np.random.default_rng(seed).normal(size=(n, width)), y


def weighted_parts(X, parts, weights):
    pairs = zip(np.hsplit(X, np.cumsum(parts)[:-1]), weights, strict=True)
    return np.hstack([normalize(part) * weight**0.5 for part, weight in pairs if weight])


def ridge_scores(model, X, y, test, weights=None):
    """What scikit-learn gives for the same problem, with a column for each of model.classes_."""
    targets = (np.asarray(y)[:, None] == model.classes_).astype(float)
    if model.parts is not None:
        part_weights = getattr(model, "part_weights_", model.part_weights)
        X, test = (weighted_parts(rows, model.parts, part_weights) for rows in (X, test))
    elif model.normalize:
        X, test = normalize(X), normalize(test)
    params = model.get_params()
    if hasattr(model, "retune"):
        params |= {k: getattr(model, f"{k}_", None) for k in ("alpha", "gamma", "balance")}
    if "kernel" in params:
        peer = KernelRidge(
            **{k: params[k] for k in ("alpha", "kernel", "gamma", "degree", "coef0")}
        )
    else:
        peer = Ridge(params["alpha"], fit_intercept=False)
        if model.components_ is not None:
            X, test = (np.maximum(rows @ model.components_.T, 0) for rows in (X, test))
    scores = peer.fit(X, targets, sample_weight=weights).predict(test).reshape(len(test), -1)
    if params["balance"]:
        sizes = (np.ones(len(X)) if weights is None else weights) @ targets
        scores = scores * (sizes / sizes.mean()) ** -params["balance"]
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


def assert_same_model(model, expected, X, atol=1e-8):
    assert model.classes_.tolist() == expected.classes_.tolist()
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=atol)


def picture(colour, seed, size=(40, 32), dark=False):
    noise = np.random.default_rng(seed).normal(0, 12, (size[1], size[0], 3))
    pixels = (np.array(COLOURS[colour]) + noise) * (0.6 if dark else 1)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_picture(path, colour="red", seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(colour, seed, **options).save(path, "PNG")
    return path


def write_spotted(folder, n, seed=0):
    """Noise, with a red square in one corner of every other image: hard for a frozen tiny ViT."""
    random, paths = np.random.default_rng(seed), []
    for at in range(n):
        pixels, (top, left) = random.normal(128, 60, (16, 16, 3)), 8 * random.integers(2, size=2)
        if at % 2:
            pixels[top : top + 8, left : left + 8] = COLOURS["red"]
        paths.append(folder / ("spotted" if at % 2 else "clean") / f"{seed}-{at}.png")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(paths[-1])
    return paths


def write_parts(folder, n, colour=None, seed=0, size=(96, 48)):
    """Return the centre of each new image's spot of `colour`. Without one, all is a grey grain."""
    random, centres = np.random.default_rng(seed), {}
    folder.mkdir(parents=True, exist_ok=True)
    for at in range(n):
        pixels = random.normal(128, 10, (size[1], size[0], 3))
        x, y = (int(random.integers(side // 8, side - side // 8)) for side in size)
        if colour:
            half_width, half_height = size[0] // 8, size[1] // 8
            pixels[y - half_height : y + half_height, x - half_width : x + half_width] = COLOURS[
                colour
            ]
        path = folder / f"{colour or 'good'}-{seed}-{at}.png"
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
        centres[path] = x, y
    return centres


def write_tagged(folder, n, seed=0):
    """Return the tags of each new image: those of red, green and blue in which it is bright."""
    random, tags = np.random.default_rng(seed), {}
    folder.mkdir(parents=True, exist_ok=True)
    for at in range(n):
        bright = (at >> np.arange(3)) % 2 == 1
        pixels = np.where(bright, 200, 50) + random.normal(0, 25, (16, 16, 3))
        path = folder / f"{seed}-{at}.png"
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
        tags[path] = sorted(np.array(["red", "green", "blue"])[bright].tolist())
    return tags


def write_tag_list(file, tags, without=()):
    cells = {path: ";".join(t for t in some if t not in without) for path, some in tags.items()}
    file.write_text("path,tags\n" + "".join(f"{path},{cell}\n" for path, cell in cells.items()))
    return file


def _fill(model, seed, parameters=None):
    """Draw weights that depend on neither torch's generator nor the parameters' names."""
    seen = Counter()
    for parameter in parameters or model.parameters():
        shape = tuple(parameter.shape)
        if not (parameter == 1).all():
            seen[shape] += 1
            draw = np.random.RandomState([seed, seen[shape], *shape]).standard_normal(shape)
            scale = parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0.05
            parameter.data = torch.tensor(draw * scale, dtype=torch.float32)
    return model


def build_vit(folder, seed=0):
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 24, "image_size": 16, "patch_size": 8}
    config = transformers.ViTConfig(num_hidden_layers=3, num_attention_heads=2, **sizes)
    model, parameters = transformers.ViTModel(config, add_pooling_layer=False), []
    for _, block in groupby(model.named_parameters(), lambda p: re.findall(r"\.\d+\.", p[0])):
        # Releases order a block's parts differently, and the saved fixtures need these weights.
        parts = sorted(block, key=lambda p: ("attention" not in p[0], "layernorm" not in p[0]))
        parameters += [parameter for _, parameter in parts]
    _fill(model, seed, parameters).save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    return str(folder)


def save_tiny(model, folder, side):
    """Give a transformers model seeded weights, and a processor for squares of `side`."""
    import transformers

    _fill(model, 0).save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": side, "width": side}).save_pretrained(folder)
    return str(folder)


def build_two_towers(folder, family):
    """A SigLIP or a CLIP in transformers' format, whose tokens are single characters."""
    import tokenizers
    import transformers

    symbols = ["<pad>", "<unk>", *string.printable[:95], "<eos>"]
    vocabulary = {symbol: i for i, symbol in enumerate(symbols)}
    splitter = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="<unk>"))
    splitter.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A <eos>", special_tokens=[("<eos>", vocabulary["<eos>"])]
    )
    special = {"pad_token": "<pad>", "unk_token": "<unk>", "eos_token": "<eos>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, **special).save_pretrained(
        folder
    )
    sizes = dict(hidden_size=16, intermediate_size=24, num_hidden_layers=2, num_attention_heads=2)  # noqa: C408
    tokens = {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": vocabulary["<eos>"]}
    config = getattr(transformers, f"{family}Config")(
        text_config=sizes | tokens | {"vocab_size": len(symbols), "max_position_embeddings": 40},
        vision_config=sizes | {"image_size": 16, "patch_size": 8},
        **({"projection_dim": 12} if family == "CLIP" else {}),
    )
    _fill(getattr(transformers, f"{family}Model")(config), 0).save_pretrained(folder)
    square = {"height": 16, "width": 16}
    steps = (
        {"size": {"shortest_edge": 16}, "crop_size": square}
        if family == "CLIP"
        else {"size": square}
    )
    getattr(transformers, f"{family}ImageProcessor")(**steps).save_pretrained(folder)
    return str(folder)


TINY_CLIP = {
    "embed_dim": 12,
    "vision_cfg": {"image_size": 16, "patch_size": 8, "layers": 3, "width": 16, "head_width": 8},
    "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 8, "heads": 2, "layers": 1},
}


def build_clip(folder, seed=0):
    import open_clip
    from safetensors.torch import save_file

    folder.mkdir(exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": TINY_CLIP}))
    weights = _fill(open_clip.CLIP(**TINY_CLIP), seed).state_dict()
    save_file(weights, folder / "open_clip_model.safetensors")
    return f"local-dir:{folder}"


def python(*arguments, **options):
    """Run Python in a new process, and return what it printed."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def counts_in(path):
    """The number of images in each class of a saved model."""
    model = load(path)
    return dict(zip(model.classes_.tolist(), head_of(model).class_count_.tolist(), strict=True))


def pointed_at(model, encoder):
    """Give a loaded model the folder that has its encoder here, and no cache outside the test."""
    embedder_of(model).set_params(model=encoder, cache_dir=None)
    return model


def format_of(path):
    """The format version of a saved model, from the header of SQLite or of safetensors."""
    content = Path(path).read_bytes()
    if content.startswith(b"SQLite format 3"):
        return int.from_bytes(content[60:64], "big")  # the user version
    header_size = int.from_bytes(content[:8], "little")
    return int(json.loads(content[8 : 8 + header_size])["__metadata__"]["version"])


def assert_usable(page):
    """From 375 pixels nothing sticks out, each control has its own name, and Tab shows it."""
    controls = re.findall(
        r"- \'?(?:button|textbox|combobox|searchbox)(.*)", page.locator("body").aria_snapshot()
    )
    names = [re.match(r' "((?:\\.|[^"])+)"', rest)[1] for rest in controls]
    assert len(set(names)) == len(names)
    in_sight = """() => {
        const box = document.activeElement.getClientRects()[0];
        const seen = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
        return document.activeElement.contains(seen) || document.activeElement === document.body;
    }"""
    for width in (375, 900):
        page.set_viewport_size({"width": width, "height": 500})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for _ in range(12):
            page.keyboard.press("Shift+Tab")
            assert page.evaluate(in_sight)


def eventually(check):
    """Wait for what another thread does, and return the first true value of `check`."""
    deadline = time.monotonic() + 60
    while not (value := check()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value
