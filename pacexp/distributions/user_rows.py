"""`Table` and `Pool` both sample a user's own rows, which some learners take untouched."""

import copy
from collections.abc import Callable
from typing import Any, Self

from pacexp._core.fields import set_fields
from pacexp.distributions.base import Distribution
from pacexp.models.input_form import InputForm


class UserRows(Distribution):
    """A distribution on a user's examples. `form` says what the rows that it draws stand for."""

    form: InputForm

    def presented_for(self, takes_as_given: Callable[[Any], bool]) -> Self:
        """Return the distribution that draws the same rows in the form that a learner takes.

        :meta private:
        """
        raise NotImplementedError

    def _with_fields(self, **values: Any) -> Self:
        twin = copy.copy(self)
        set_fields(twin, **values)
        return twin
