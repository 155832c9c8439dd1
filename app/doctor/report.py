"""Shows the operator the progress, the findings and the config lines that follow from them."""

from collections import Counter
from operator import attrgetter

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Column, Table
from rich.text import Text

from app.config import Config
from app.doctor.corrections import toml_table
from app.doctor.examiner import Examiner, Finding, Verdict
from app.doctor.plan import Plan
from app.protocol.codec import Json
from app.upstream.catalog import Model

_WORDS = {True: "yes", False: "no", None: "-"}
_STYLES: dict[Verdict, str] = {"agrees": "green", "differs": "red", "could not tell": "yellow", "for information": ""}


class Report:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._findings: dict[Model, list[Finding]] = {}

    async def gather(self, examiner: Examiner) -> None:
        """What was found before an error or Ctrl-C is kept: it has been paid for."""
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        for model, probes in self._plan.items():
            with Progress(*columns, console=Console(stderr=True)) as progress:
                task = progress.add_task(model.id, total=len(probes))
                async for finding in examiner.examine(model, probes):
                    self._findings.setdefault(model, []).append(finding)
                    progress.advance(task)

    @property
    def all_agrees(self) -> bool:
        """A run in which no model was served has confirmed nothing."""
        return self._tally().keys() - {"for information"} == {"agrees"}

    def show(self, config: Config) -> None:
        console = Console(markup=False, emoji=False, highlight=False)
        if not console.is_terminal:
            console.width = 200  # so that a row in a log stays on one line
        for model, findings in self._findings.items():
            console.print(f"\n{model.id}", style="bold")
            console.print(_table(findings))
        console.print("\n" + ", ".join(f"{verdict}: {count}" for verdict, count in self._tally().items()))
        tables = [
            toml_table(model.id, config.models.get(model.id, {}), changes)
            for model, findings in self._findings.items()
            if (changes := _changes(model, findings))
        ]
        if tables:
            console.out("\n# Put this in the SMRITI_CONFIG file, in place of any table of the same name.")
            console.out("\n\n".join(tables))

    def _tally(self) -> Counter[str]:
        tally = Counter[str](finding.verdict for findings in self._findings.values() for finding in findings)
        due = sum(1 if self._is_excused(model) else len(probes) for model, probes in self._plan.items())
        return tally + Counter({"not tried": due - tally.total()})

    def _is_excused(self, model: Model) -> bool:
        """It is not served, and was not expected to be."""
        return any(
            probe.gates and probe.expected is None and outcome.holds is False
            for probe, outcome in self._findings.get(model, ())
        )


def _table(findings: list[Finding]) -> Table:
    columns = Column("CHECK", no_wrap=True), "EXPECTED", Column("FOUND", overflow="fold"), "VERDICT"
    table = Table(*columns, box=None, pad_edge=False)
    for finding in findings:
        (probe, outcome), verdict = finding, finding.verdict
        found = _WORDS[outcome.holds]
        if verdict in ("differs", "could not tell") and outcome.reason:
            found = outcome.reason if outcome.holds is None else f"{found}. {outcome.reason}"
        table.add_row(f"{probe.route}: {probe.name}", _WORDS[probe.expected], found, Text(verdict, _STYLES[verdict]))
    return table


def _changes(model: Model, findings: list[Finding]) -> Json:
    """The new value of each key that some probe contradicts. Every probe of that key has a say in it."""
    values: Json = {}
    contradicted = set()
    for finding in findings:
        correction, holds = finding.probe.correction, finding.outcome.holds
        if correction and holds is not None:
            key = correction.key
            values[key] = correction.apply(values.get(key, attrgetter(key)(model)), holds)
            if finding.verdict == "differs":
                contradicted.add(key)
    return {key: value for key, value in values.items() if key in contradicted and value != attrgetter(key)(model)}
