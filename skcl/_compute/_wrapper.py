"""Updates that are all or nothing, and those that a wrapper passes on to its classifier."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

from sklearn.utils.metaestimators import available_if

from skcl._core import Data


@contextmanager
def restored_on_failure(*estimators: object) -> Iterator[None]:
    """Put back the attributes of `estimators` if the block fails or is interrupted."""
    before = [(estimator, dict(vars(estimator))) for estimator in estimators]
    try:
        yield
    except BaseException:
        for estimator, attributes in before:
            estimator.__dict__ = attributes
        raise


def inner_has(name: str) -> Callable[["Wrapper"], bool]:
    """Return the check, for `available_if`, that the wrapped classifier has the method `name`."""
    return lambda wrapper: hasattr(wrapper._inner(), name)


class Wrapper(ABC):
    """Offers each correction that the classifier inside it offers, all or nothing."""

    @abstractmethod
    def _inner(self) -> object:
        """Return the wrapped classifier, to see what it offers."""

    @abstractmethod
    def _updating(self) -> AbstractContextManager[Any]:
        """Yield the classifier to update, and keep the result only if all goes well."""

    @available_if(inner_has("forget_classes"))
    def forget_classes(self, labels: Data) -> Self:
        """Remove every row of `labels`, as :meth:`skcl.RAILDual.forget_classes` does."""
        with self._updating() as inner:
            inner.forget_classes(labels)
        return self

    @available_if(inner_has("forget_ids"))
    def forget_ids(self, ids: Data) -> Self:
        """Remove rows by their ids, as :meth:`skcl.RAILDual.forget_ids` does."""
        with self._updating() as inner:
            inner.forget_ids(ids)
        return self

    @available_if(inner_has("relabel"))
    def relabel(self, ids: Data, labels: Data) -> Self:
        """Give rows other labels, as :meth:`skcl.RAILDual.relabel` does."""
        with self._updating() as inner:
            inner.relabel(ids, labels)
        return self

    @available_if(inner_has("rename_ids"))
    def rename_ids(self, mapping: Mapping[str, str]) -> Self:
        """Give rows other ids, as :meth:`skcl.RAILDual.rename_ids` does."""
        with self._updating() as inner:
            inner.rename_ids(mapping)
        return self

    @available_if(inner_has("retune"))
    def retune(self) -> Self:
        """Choose the settings again, as :meth:`skcl.RAILDualCV.retune` does."""
        with self._updating() as inner:
            inner.retune()
        return self
