"""One table of aliases: the operator's, or a project's."""

from collections.abc import Sequence
from fnmatch import fnmatchcase


class Aliases[T]:
    def __init__(self, targets: dict[str, T]) -> None:
        self.targets = targets
        self._patterns = sorted((name for name in targets if "*" in name), key=len, reverse=True)

    def match(self, forms: Sequence[str]) -> str | None:
        """The alias for a model that goes by these names. An exact name wins, and then the longest pattern."""
        exact = (form for form in forms if form in self.targets)
        patterns = (pattern for pattern in self._patterns if any(fnmatchcase(form, pattern) for form in forms))
        return next(exact, None) or next(patterns, None)
