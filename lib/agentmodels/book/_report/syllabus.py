"""The report's questions, and the cells of the chapters that answer them."""

from dataclasses import dataclass, field

from pydantic import TypeAdapter

from agentmodels._files import read_data_file
from agentmodels.book._chapters import Chapter, SourceCell, select
from agentmodels.book._fingerprint import code_digest


@dataclass(frozen=True)
class Question:
    id: str
    chapter: str
    question: str
    ability: str
    method: str
    tokens: float
    tokens_if_able: float = 0
    sizes: dict[str, int] = field(default_factory=dict)
    """Where they differ from those of its chapter's other questions."""
    after: str | None = None
    needs: dict[str, float] = field(default_factory=dict)
    checks: dict[str, str] = field(default_factory=dict)
    rivals: dict[str, float] = field(default_factory=dict)
    saves: str | None = None
    """The file in which its chapter saves the edit."""
    pack_size: int | None = None

    @property
    def cells(self) -> list[SourceCell]:
        return tagged(select([self.chapter])[0], "report", f"report-{self.id}")


@dataclass(frozen=True)
class Contrast:
    question: str
    models: list[str]
    note: str = ""


@dataclass(frozen=True)
class Syllabus:
    sizes: dict[str, dict[str, int]]
    question: list[Question]
    contrast: list[Contrast]

    def sizes_of(self, question: Question) -> dict[str, int]:
        return self.sizes[question.chapter] | question.sizes

    def code_of(self, question: Question) -> int:
        """A digest of the cells, sizes and preconditions behind its answer."""
        rules = sorted((self.sizes_of(question) | question.needs | question.rivals).items()), question.after
        return code_digest([*(cell.source for cell in question.cells), repr(rules)])


def syllabus() -> Syllabus:
    return TypeAdapter(Syllabus).validate_python(read_data_file("report.toml"))


def tagged(chapter: Chapter, *tags: str) -> list[SourceCell]:
    """The cells that start the chapter, and then those that have one of the tags."""
    rest = chapter.cells_after_start
    opening = chapter.code_cells[: len(chapter.code_cells) - len(rest)]
    return opening + [cell for cell in rest if set(tags) & set(cell.tags)]
