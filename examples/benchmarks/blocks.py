"""DUCT fine-tuning two blocks of an encoder, against all. The weights are loaded beforehand."""

from collections.abc import Callable
from typing import Any

import numpy as np
from _harness import measure, options


def fine_tune(
    images: Any, encoder: str, device: str, blocks: int | None, dropout: float
) -> Callable[[], Any]:
    from skcl import DUCTClassifier
    from skcl.embedding import ViTEmbedder

    backbone = ViTEmbedder(encoder, device=device)
    backbone.transform(images.paths[:1])
    model = DUCTClassifier(
        backbone, trainable_blocks=blocks, epochs=5, augment=False, device=device, progress=False
    )
    model.set_params(patch_dropout=dropout)
    return lambda: model.fit(images.paths, images.labels).similarities_


def main() -> None:
    from skcl.datasets import load_images

    parser = options(__doc__)
    parser.add_argument("folder", help="labelled images")
    parser.add_argument("--encoder", default="google/vit-base-patch16-224")
    args = parser.parse_args()
    images, where = load_images(args.folder), (args.encoder, args.device)
    some = images[np.random.default_rng(0).permutation(len(images))[:32]]
    print(f"DUCT, {len(some)} images, 5 epochs")
    ways = {"all blocks": (None, 0), "2 blocks": (2, 0), "2 blocks, patch_dropout=0.75": (2, 0.75)}
    runs = {name: measure(fine_tune, some, *where, *ways[name], small=args.small) for name in ways}
    for name, run in runs.items():
        print(f"  {name:30}{run}  {runs['all blocks'].seconds / run.seconds:.2f}x as fast")


if __name__ == "__main__":
    main()
