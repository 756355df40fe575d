"""The options that several commands have."""

import csv
from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Sequence
from typing import Any

DEFAULT_ENCODER, DEFAULT_METHOD = "clip", "auto"
_NAMED_RANGES = ("auto", "as-stored")


class StoreOnce(Action):
    """Stores an option's value, and refuses a second one where argparse would keep the last."""

    def __call__(
        self,
        parser: ArgumentParser,
        namespace: Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if option_string is not None:
            given = vars(namespace).setdefault("options_given", set())
            if self.dest in given:
                raise ArgumentError(self, "is given twice. Give it once")
            given.add(self.dest)
        setattr(namespace, self.dest, values)


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Return those of these options that the command has, and that have a value."""
    values = vars(args)
    return {name: values[name] for name in names if values.get(name) is not None}


def flag_of(option: str) -> str:
    return "--" + option.replace("_", "-")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(text)


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"expected a number from 0 to 1, such as 0.9; got {text!r}")
    return float(text)


def not_empty(text: str) -> str:
    """Take a path as it was typed, with any spaces at its ends."""
    if not text.strip():
        raise ArgumentTypeError("a name cannot be empty")
    return text


def name(text: str) -> str:
    return not_empty(text).strip()


def _blocks(text: str) -> int | str:
    return text if text == "all" else positive(text)


def add_model(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="the model file")


def add_device(command: ArgumentParser) -> None:
    command.add_argument(
        "--device", default="auto", help="auto, cpu, cuda or cuda:N (default: auto)"
    )


def add_json(command: ArgumentParser, what: str = "one JSON object") -> None:
    command.add_argument("--json", action="store_true", help=f"print {what}")


def add_encoder(command: ArgumentParser, when: str = "only if the model's own has moved") -> None:
    add = command.add_argument
    add(
        "--encoder",
        metavar="NAME",
        help="clip, siglip2, vlm:NAME, clip:ARCH/PRETRAINED, clip:local-dir:PATH, or a Hugging "
        f"Face name or folder ({when})",
    )
    add("--cache-dir", metavar="DIR", help="keep embeddings here, and reuse them")
    add(
        "--backend",
        choices=("auto", "torch", "openvino", "onnxruntime"),
        help="what runs the encoder this time (default: the fastest that is installed)",
    )
    add(
        "--precision",
        choices=("auto", "exact", "fast"),
        help="fast allows 16 or 8 bits this time, and auto 16 on some CPUs (default: the "
        "model's own)",
    )
    add_device(command)


def add_encoding(command: ArgumentParser) -> None:
    command.add_argument(
        "--encoding", metavar="NAME", help="of text files, such as cp1252 (default: UTF-8)"
    )


def add_reading(command: ArgumentParser, labelled: bool = True) -> None:
    add = command.add_argument
    add("--skip-unreadable", action="store_true", help="leave out and list unreadable images")
    add_encoding(command)
    add("--image-root", metavar="DIR", help="the folder that has a label file's images")
    add("--path-column", metavar="NAME", help="the header of a manifest's paths")
    if labelled:
        add(
            "--layout",
            default="auto",
            help="what each level of folders is, such as domain/class; .../class takes the last",
        )
        add(
            "--no-label",
            action="append",
            metavar="LABEL",
            help="a label that stands for none; may be repeated (default: unlabeled and the like)",
        )
        add("--label-column", metavar="NAME", help="the header of a manifest's labels")


def add_width(command: ArgumentParser) -> None:
    command.add_argument(
        "--width",
        type=positive,
        metavar="N",
        help="bounds the memory: the number of landmarks, or the size of the primal's random "
        "layer (at first: 15000)",
    )


def _grades(text: str) -> tuple[str, ...]:
    grades = tuple(filter(None, map(str.strip, next(csv.reader([text], skipinitialspace=True)))))
    if len(grades) < 2:
        raise ArgumentTypeError(
            f"expected grades with commas between, such as low,medium,high; got {text!r}. If that "
            "is a file or a folder, put --ordered after it"
        )
    return grades


def add_ordered(command: ArgumentParser) -> None:
    command.add_argument(
        "--ordered",
        type=_grades,
        nargs="?",
        const=True,
        metavar="LABELS",
        help="the classes are grades: these, from the lowest, or else by their numbers",
    )


def add_multilabel(command: ArgumentParser) -> None:
    command.add_argument(
        "--multilabel",
        action="store_true",
        help="for a new model: the classes are tags, of which an image has any number",
    )


def add_resize(command: ArgumentParser, remark: str) -> None:
    command.add_argument(
        "--resize",
        choices=("whole", "published"),
        help=f"show the encoder all of each image, or crop as its makers do ({remark})",
    )


def _bands(text: str) -> tuple[int, ...]:
    return tuple(positive(number) for number in text.replace(",", " ").split())


def _end_of_range(text: str) -> float | str:
    return text if text in _NAMED_RANGES else float(text)


def with_named_range_twice(argv: Sequence[str]) -> list[str]:
    """``--value-range`` takes two numbers or one name, and argparse needs a fixed count."""
    arguments: list[str] = []
    for argument in argv:
        is_named = argument in _NAMED_RANGES and arguments[-1:] == ["--value-range"]
        arguments += [argument, argument] if is_named else [argument]
    return arguments


class _StoreRange(StoreOnce):
    def __call__(
        self,
        parser: ArgumentParser,
        namespace: Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        value_range = values[0] if values[0] in _NAMED_RANGES else tuple(values)
        super().__call__(parser, namespace, value_range, option_string)


def add_bands_and_range(command: ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--bands",
        type=_bands,
        metavar="N,N,N",
        help="the bands or pages that make the colours, from 1",
    )
    add(
        "--value-range",
        action=_StoreRange,
        type=_end_of_range,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the pixel values that are black and white. The default, auto, stretches each image "
        "of over 8 bits, and so hides its brightness; as-stored takes its top 8 bits",
    )


def add_training(command: ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--method",
        choices=("auto", "dual", "primal", "duct"),
        help="auto, the default, is the most accurate and tunes itself; the others are the papers'",
    )
    add("--tune", action="store_true", help="primal: choose its own settings, as auto does")
    add_ordered(command)
    add_multilabel(command)
    add_width(command)
    add_encoder(command, f"default: {DEFAULT_ENCODER}")
    add_resize(command, "default: whole, but for the papers' methods")
    add_bands_and_range(command)
    add(
        "--template",
        action="append",
        metavar="TEXT",
        help="a prompt with {} for the class's name; may be repeated (default: a photo of a {}.)",
    )
    add("--templates", metavar="FILE", help="a CSV file with the columns domain and template")
    add_reading(command)
    add(
        "--trainable-blocks",
        type=_blocks,
        metavar="K|all",
        help="duct: fine-tune the encoder's last K blocks, or all (default: keep it frozen)",
    )
    add("--epochs", type=positive, metavar="N", help="duct: epochs for each domain (default: 15)")
