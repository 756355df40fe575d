"""DUCT fine-tuning two blocks of an encoder, against all. The weights are loaded beforehand."""

from collections.abc import Callable
from typing import Any

import numpy as np
from _harness import measure, options


def fine_tune(images: Any, encoder: str, device: str, blocks: int | None) -> Callable[[], Any]:
    from skcl import DUCTClassifier
    from skcl.embedding import ViTEmbedder

    backbone = ViTEmbedder(encoder, device=device)
    backbone.transform(images.paths[:1])
    model = DUCTClassifier(
        backbone, trainable_blocks=blocks, epochs=5, augment=False, device=device, progress=False
    )
    return lambda: model.fit(images.paths, images.labels).similarities_


def main() -> None:
    from skcl.datasets import load_images

    parser = options(__doc__)
    parser.add_argument("folder", help="labelled images")
    parser.add_argument("--encoder", default="google/vit-base-patch16-224")
    args = parser.parse_args()
    images, where = load_images(args.folder), (args.encoder, args.device)
    some = images[np.random.default_rng(0).permutation(len(images))[:32]]
    two, full = (measure(fine_tune, some, *where, k, small=args.small) for k in (2, None))
    print(f"DUCT, {len(some)} images, 5 epochs\n  2 blocks {two}\n  all      {full}")
    print(f"  {full.seconds / two.seconds:.2f}x as fast")


if __name__ == "__main__":
    main()
