"""Files come, move and go, and commands run through both faces. A dictionary keeps track."""

import copy
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from skcl import ImageClassifier, RAILPrimal, load, save
from skcl._images import Picture
from skcl.cli import main
from skcl.embedding import ViTEmbedder
from skcl.persistence import editing
from skcl.pipeline import make_pipeline
from tests.helpers import COLOURS, ridge_scores, write_picture

LABELS, SHELL = st.sampled_from(["oak", "elm", "pine", "birch"]), st.booleans()
STEPS = 25


@dataclass
class Known:
    """What the model should know. An image is its number."""

    label: dict = field(default_factory=dict)
    folder: dict = field(default_factory=dict)
    path: dict = field(default_factory=dict)
    batch: dict = field(default_factory=dict)
    replaced: set = field(default_factory=set)
    renames: dict = field(default_factory=dict)
    banned: set = field(default_factory=set)

    def learn(self, files, batch):
        renames = {k: v for k, v in self.renames.items() if k not in self.label.values()}
        self.replaced |= {image for image in self.label if self.path[image] in files}
        for path, image in files.items():
            if image in self.banned:
                continue
            now, then = (renames.get(f, f) for f in (path.parent.name, self.folder.get(image)))
            if image not in self.label:
                self.batch[image] = batch
            if image not in self.label or now != then:
                self.label[image] = now
            self.folder[image], self.path[image] = path.parent.name, path
            self.replaced.discard(image)


@pytest.fixture(scope="module")
def pool(vit, tmp_path_factory):
    folder, colours = tmp_path_factory.mktemp("pool"), list(COLOURS)
    files = [write_picture(folder / f"{i}.png", colours[i % 3], i) for i in range(STEPS + 6)]
    return files, ViTEmbedder(vit, layers="auto").transform(files).astype(float)


@pytest.mark.parametrize("kind", ["dual", "auto", "folded primal"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_life(kind, vit, pool, tmp_path, small_strips):
    originals, X = pool[0], pool[1] if kind == "auto" else pool[1][:, :16]
    digests = [Picture(file).digest for file in originals]

    class Life(RuleBasedStateMachine):
        @initialize()
        def start(self):
            root = Path(tempfile.mkdtemp(dir=tmp_path))
            self.photos, self.file = root / "photos", root / "model.skcl"
            self.files, self.count, self.known, self.undoable = {}, 0, Known(), []
            if kind == "folded primal":
                primal = RAILPrimal(n_components=20, buffer_size=2, keep_rows=True)
                save(make_pipeline(ViTEmbedder(vit), primal), self.file)
            else:
                save(ImageClassifier(vit, kind), self.file)
            self.entries = 0
            for label in ("oak", "oak", "oak", "elm", "elm", "pine"):
                self.add_file(label)
            self.learn(True, "first")
            self.undoable = []

        def put(self, path, image):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(originals[image].read_bytes())
            self.files[path] = image

        def some_file(self, data):
            return data.draw(st.sampled_from(sorted(self.files)))

        def some_image(self, data):
            """An image, and a name for it: where learn last saw it, or else its id."""
            image = data.draw(st.sampled_from(sorted(self.known.label)))
            by_id = image in self.known.replaced or data.draw(st.booleans())
            return image, digests[image] if by_id else self.known.path[image]

        def do(self, shell, command, call):
            """Run a command through one face, and return what was known before."""
            before = copy.deepcopy(self.known)
            if shell:
                assert main([command[0], str(self.file), *map(str, command[1:])]) == 0
            else:
                with editing(self.file) as model:
                    call(model)
            history = load(self.file).history()
            if len(history) > self.entries:
                assert [entry.action for entry in history[self.entries :]] == [command[0]]
                self.undoable = [] if command[0] == "forget" else [*self.undoable, before]
            self.entries = len(history)

        def forget(self, images):
            for image in images:
                del self.known.label[image]

        @rule(label=LABELS)
        def add_file(self, label):
            self.put(self.photos / label / f"{self.count}.png", self.count)
            self.count += 1

        @rule(data=st.data(), label=LABELS)
        def move_file(self, data, label):
            (old := self.some_file(data)).unlink()
            self.put(self.photos / label / old.name, self.files.pop(old))

        @rule(data=st.data())
        def swap_names(self, data):
            one, other = self.some_file(data), self.some_file(data)
            for path, image in ((one, self.files[other]), (other, self.files[one])):
                self.put(path, image)

        @rule(data=st.data())
        def overwrite_file(self, data):
            self.put(self.some_file(data), self.count)
            self.count += 1

        @precondition(lambda self: len(self.files) > 3)
        @rule(data=st.data())
        def delete_file(self, data):
            (path := self.some_file(data)).unlink()
            del self.files[path]

        @rule(shell=SHELL, batch=st.sampled_from(["monday", "tuesday"]))
        def learn(self, shell, batch):
            command = "learn", self.photos, "--batch", batch
            self.do(shell, command, lambda model: model.learn(self.photos, batch=batch))
            self.known.learn(self.files, batch)

        @rule(data=st.data(), shell=SHELL, label=LABELS)
        def relabel(self, data, shell, label):
            image, name = self.some_image(data)
            self.do(shell, ("relabel", name, "--to", label), lambda m: m.relabel([name], [label]))
            self.known.label[image] = label

        @rule(data=st.data(), shell=SHELL, new=LABELS)
        def rename(self, data, shell, new):
            known = self.known
            old = data.draw(st.sampled_from(sorted(set(known.label.values()))))
            self.do(shell, ("rename", old, new), lambda model: model.rename_classes({old: new}))
            known.label = {i: new if label == old else label for i, label in known.label.items()}
            known.renames = {k: new if v == old else v for k, v in known.renames.items()} | {
                old: new
            }
            known.renames.pop(new, None)

        @precondition(lambda self: len(self.known.label) > 2)
        @rule(data=st.data(), shell=SHELL)
        def forget_image(self, data, shell):
            image, name = self.some_image(data)
            self.do(shell, ("forget", "--image", name), lambda model: model.forget_images([name]))
            self.forget([image])
            self.known.banned.add(image)

        @rule(shell=SHELL)
        def forget_missing(self, shell):
            known = self.known
            gone = [i for i in known.label if i in known.replaced or not known.path[i].exists()]
            if len(gone) < len(known.label):
                self.do(shell, ("forget", "--missing"), lambda model: model.forget_missing())
                self.forget(gone)

        @rule(shell=SHELL)
        def forget_batch(self, shell):
            gone = [image for image in self.known.label if self.known.batch[image] == "monday"]
            if 0 < len(gone) < len(self.known.label):
                self.do(shell, ("forget", "--batch", "monday"), lambda m: m.forget_batch("monday"))
                self.forget(gone)

        @rule(shell=SHELL, alpha=st.sampled_from([0.05, 0.5]))
        def refit(self, shell, alpha):
            self.do(shell, ("refit", "--alpha", alpha), lambda model: model.refit(alpha=alpha))

        @precondition(lambda self: self.undoable)
        @rule(shell=SHELL)
        def undo(self, shell):
            self.do(shell, ("undo",), lambda model: model.undo())
            self.known = self.undoable.pop()

        @invariant()
        def equals_the_dictionary_and_a_direct_solve(self):
            model, known = load(self.file), self.known
            assert {
                row["id"]: (row["label"], row["path"], row["batch"]) for row in model.images()
            } == {
                digests[i]: (label, str(known.path[i]), known.batch[i])
                for i, label in known.label.items()
            }
            assert model.classes_.tolist() == sorted(set(known.label.values()))
            expected = ridge_scores(
                model.head_, X[list(known.label)], list(known.label.values()), X
            )
            np.testing.assert_allclose(model.head_.decision_function(X), expected, atol=2e-3)

    run_state_machine_as_test(Life, settings=settings(max_examples=6, stateful_step_count=STEPS))
