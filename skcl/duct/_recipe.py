"""The checked parameters of DUCT, with the defaults for each kind of backbone."""

from dataclasses import asdict, dataclass

from torch import nn
from torch.optim import SGD

from skcl._core import Params, Record, check_choice, check_flag, check_integer, check_number
from skcl.embedding import Embedder

_MOMENTUM = 0.9
_SWITCHES = ("use_merging", "use_similarity", "use_retraining", "use_transport")


@dataclass(frozen=True)
class Plan:
    """Which parts of the method are on."""

    method: str
    alpha_phi: float
    alpha_w: float
    use_merging: bool
    use_similarity: bool
    use_retraining: bool
    use_transport: bool

    @classmethod
    def of(cls, params: Params) -> "Plan":
        """Read the parameters of a `DUCTClassifier`."""
        method = check_choice("method", params["method"], ("duct", "finetune", "class_means"))
        on = [check_flag(name, params[name]) for name in _SWITCHES]
        return cls(
            method,
            check_number("alpha_phi", params["alpha_phi"]),
            check_number("alpha_w", params["alpha_w"], 0, 1),
            *(switch and method == "duct" for switch in on),
        )


def lasting_settings(params: Params) -> Record:
    """Return the parameters of a `DUCTClassifier` that may not change between domains."""
    backbone = params["backbone"]
    blocks = params["trainable_blocks"]
    if not (backbone is None or isinstance(backbone, Embedder | nn.Module)):
        raise ValueError(f"backbone must be None, an embedder or a torch module; got {backbone!r}.")
    if params["preprocess"] is not None and not isinstance(backbone, nn.Module):
        raise ValueError("preprocess is only for a backbone that is a torch module.")
    if blocks is not None:
        if backbone is None:
            raise ValueError("trainable_blocks needs a transformer as the backbone.")
        blocks = check_integer("trainable_blocks", blocks)
    return asdict(Plan.of(params)) | {
        "backbone": type(backbone).__name__,
        "trainable_blocks": blocks,
    }


@dataclass(frozen=True)
class Recipe:
    """The training settings of one update, with every ``"auto"`` resolved."""

    epochs: int
    retrain_epochs: int
    batch_size: int
    learning_rate: float
    head_learning_rate: float
    weight_decay: float
    logit_scale: float
    augment: bool
    patch_dropout: float

    @classmethod
    def of(cls, params: Params, n_rows: int, images: bool) -> "Recipe":
        """Read the parameters of a `DUCTClassifier` for a domain of `n_rows`."""
        on_features = params["backbone"] is None

        def chosen(name: str, default: object) -> tuple[str, object]:
            value = params[name]
            return name, default if isinstance(value, str) and value == "auto" else value

        # The paper's batches of 128 would leave a small domain only a step or two an epoch.
        batch_size = 32 if on_features else min(128, max(16, n_rows // 16))
        augment = images and params["trainable_blocks"] is None
        return cls(
            check_integer("epochs", params["epochs"], 0),
            check_integer("retrain_epochs", params["retrain_epochs"], 0),
            check_integer(*chosen("batch_size", batch_size)),
            check_number(*chosen("learning_rate", 0.01 if on_features else 0.001)),
            check_number(*chosen("head_learning_rate", 0.01 if on_features else 0.1)),
            check_number("weight_decay", params["weight_decay"]),
            check_number("logit_scale", params["logit_scale"], strict=True),
            check_flag(*chosen("augment", augment)),
            check_number("patch_dropout", params["patch_dropout"], 0, 1),
        )

    def optimiser_for(self, head: nn.Parameter, parameters: list[nn.Parameter]) -> SGD:
        groups = [
            {"params": [head], "lr": self.head_learning_rate},
            {"params": parameters, "lr": self.learning_rate},
        ]
        return SGD(groups, momentum=_MOMENTUM, weight_decay=self.weight_decay)
