"""Fine-tuning a network's last blocks under a cosine head, for DUCT and for `adapt`."""

from skcl._training._blocks import (
    UNSUITED,
    Back,
    Cut,
    Front,
    blocks_of,
    drop_patches,
    find_cut,
    is_same_output,
    last_blocks,
)
from skcl._training._cosine import as_features, class_centres, cosines
from skcl._training._inputs import (
    ArraySource,
    ImageSource,
    Source,
    SpilledSource,
    crop_and_flip,
    in_passes,
    outputs_for,
    rows_a_pass,
    ticking,
)
from skcl._training._keys import keys_of, rearranged
from skcl._training._trainer import Trainer
