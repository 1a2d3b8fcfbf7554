"""model.zip: a JSON manifest and plain arrays. It holds no pickle and nothing about any person."""

import io
import json
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foilscope import __version__, files
from foilscope.curves import CurveModel, extend_bank
from foilscope.errors import InputError, naming
from foilscope.misconceptions import MisconceptionModel
from foilscope.notes import Note, listing
from foilscope.readers import read
from foilscope.responses import Item, Missing, Responses
from foilscope.summary import Summarised
from foilscope.topics import topic_scores

FORMAT, FORMAT_VERSION = "foilscope-model", 2
# A small archive can unpack to fill the memory.
MAX_UNPACKED_BYTES = 512 * 2**20
_MANIFEST = "manifest.json"
# New answers are held against blind guessing on this many rows, and warned of if guessing has these odds.
_ROWS_TRIED, _GUESSING_ODDS = 2000, 1000
# What reading a damaged archive, or scoring with arrays that do not fit together, can raise.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError),
)


# The class of each kind of part. All have `score`, `to_arrays` and `from_arrays`.
_KINDS: dict[str, Any] = {"topic": CurveModel, "misconceptions": MisconceptionModel}


@dataclass(frozen=True, eq=False)
class Part:
    """A model that adds columns to the scores.

    It has its own `items`, since a bank comes to hold more items than the part was fitted on.
    """

    kind: str
    model: Any
    items: tuple[Item, ...]
    name: str = ""

    def score(self, responses: Responses) -> pd.DataFrame:
        """The part's columns for `responses`, which are coded as the whole model's items."""
        own = _on_items(responses, self.items)
        scores = self.model.score(own)
        return topic_scores(self.name, own, scores) if self.kind == "topic" else scores


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summarised):
    """All that is needed to score new people as the analysis scored its own.

    curves     the option curves, which give the main scores
    parts      the models of topics and misconceptions
    n_persons  the people on whom it was fitted
    form_map   whether their answers were read through a form map, as new answers will then have to be
    """

    curves: CurveModel
    parts: tuple[Part, ...]
    n_persons: int
    form_map: bool = False

    @property
    def items(self) -> tuple[Item, ...]:
        """All the items that the model can score, with their keys."""
        return self.curves.items

    def parts_of(self, kind: str) -> list[Part]:
        """The parts of one `kind`: "topic" or "misconceptions"."""
        return [part for part in self.parts if part.kind == kind]

    def score(self, responses: Any) -> pd.DataFrame:
        """A row of scores for each row given, in order. `responses` may also be a file or a data frame.

        Items are matched by wording or name, and the key is the model's. Those absent here count as not
        shown, and worded ones that the model lacks are left out with a warning. An unknown bare name is an
        error.
        """
        if not isinstance(responses, Responses):
            responses = read(responses, expect=self.items)
        conformed = self.conformed(responses)
        for note in conformed.notes[len(responses.notes) :]:
            warnings.warn(note.message, stacklevel=2)
        if _no_better_than_guessing(self._curves_of_choices, conformed):
            warnings.warn(
                "Blind guessing explains these answers better than the model does. Make sure that they are "
                "to the same version of the test, with the items and options in the same order.",
                stacklevel=2,
            )
        return self._scores(conformed)

    def conformed(self, responses: Responses) -> Responses:
        """The `responses` coded as the model's items. Only items with a wording may be unknown to it."""
        return responses.conform(self.items, partial=all(item.stem for item in responses.items))

    @cached_property
    def _curves_of_choices(self) -> CurveModel:
        """The curves given that an option was chosen, since many blanks are no sign of another version."""
        return self.curves.without_blanks()

    def _scores(self, responses: Responses) -> pd.DataFrame:
        return score_table(responses, self.curves.score(responses), *(p.score(responses) for p in self.parts))

    def differences(self, responses: Responses) -> list[Note]:
        """What in these responses differs from the model's test, besides what `score` warns of."""
        named = responses.named_as(self.items)
        keys, present = named.key, set(named.item_names)
        notes = []
        if absent := [item.name for item in self.items if item.name not in present]:
            notes.append(Note("absent_items", f"Absent here, so counted as not shown: {listing(absent)}."))
        keyed = [item for item in self.items if item.name in keys and not item.is_typed]
        if rekeyed := [item.name for item in keyed if set(keys[item.name]) != set(item.key)]:
            notes.append(
                Note("other_key", f"The model's key is used. It differs from this one on {listing(rekeyed)}.")
            )
        return notes

    def extended(self, new: "Model") -> "Model":
        """The bank of this model's items and those of `new`, which was anchored on it.

        Misconceptions keep their first model, so that their scores compare from year to year.
        """
        held = self.parts_of("misconceptions")
        known = {name for part in held for name in part.model.names}
        held += [part for part in new.parts_of("misconceptions") if set(part.model.names) - known]
        topics = {part.name: part for part in (*self.parts_of("topic"), *new.parts_of("topic"))}
        parts = (*topics.values(), *held)
        return Model(
            extend_bank(self.curves, new.curves), parts, self.n_persons + new.n_persons, new.form_map
        )

    def save(self, path: str | os.PathLike) -> None:
        """Write the model to `path`. A failure leaves any earlier file there whole."""
        parts = [
            {"kind": part.kind, "name": part.name}
            | ({} if part.items == self.items else {"items": _fields(part.items)})
            for part in self.parts
        ]
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "written_by": f"foilscope {__version__}",
            "n_persons": self.n_persons,
            "form_map": self.form_map,
            "items": _fields(self.items),
            "parts": parts,
        }
        members = {_MANIFEST: json.dumps(manifest, indent=1).encode()}
        folders = {"curves": self.curves} | {f"parts/{at}": part.model for at, part in enumerate(self.parts)}
        for folder, model in folders.items():
            for label, array in model.to_arrays().items():
                np.save(buffer := io.BytesIO(), array, allow_pickle=False)
                members[f"{folder}/{label}.npy"] = buffer.getvalue()

        def pack(place: Path) -> None:
            with zipfile.ZipFile(place, "w") as archive:
                for name, content in members.items():
                    # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
                    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

        files.replace_file(path, pack)

    def _summary(self) -> tuple[list[str], None]:
        names = dict.fromkeys(name for part in self.parts_of("misconceptions") for name in part.model.names)
        topics = [part.name for part in self.parts_of("topic")]
        return [
            f"Model of {len(self.items):,} items, fitted to {self.n_persons:,} people",
            f"Curves: {self.curves.method}",
            f"Misconceptions: {', '.join(names) or 'none'}",
            *([f"Topics: {', '.join(topics)}"] if topics else []),
        ], None


def score_table(responses: Responses, *scores: pd.DataFrame) -> pd.DataFrame:
    """The columns of scores.csv, from the models' scores of these responses.

    Where two of the `scores` have a column of the same name, the first is kept.
    """
    counts = {
        "answered": np.count_nonzero(responses.codes >= 0, axis=1),
        "sum_score": responses.sum_scores if responses.scored else np.nan,
        "points": responses.points if responses.scored or responses.marks else np.nan,
    }
    parts = [pd.DataFrame(counts), *(part.reset_index(drop=True) for part in scores)]
    if responses.scale:
        parts.append(pd.DataFrame({"prorated_score": responses.prorated_scores}))
    table = pd.concat(parts, axis=1).set_axis(responses.persons.rename("person"))
    return table.loc[:, ~table.columns.duplicated()] if table.columns.has_duplicates else table


def _on_items(responses: Responses, items: tuple[Item, ...]) -> Responses:
    """The answers to a part's items. One that is absent, or has had its key changed since, is not shown."""
    if responses.items == items:
        return responses
    places = {item.name: place for place, item in enumerate(responses.items)}
    codes = np.full((responses.n_persons, len(items)), Missing.NOT_SHOWN, dtype=np.int8)
    for column, item in enumerate(items):
        place = places.get(item.name)
        if place is None or set(responses.items[place].key) != set(item.key):
            continue
        code_of = {label: code for code, label in enumerate(item.options)}
        recoded = [code_of.get(label, Missing.INVALID) for label in responses.items[place].options]
        # Missing answers have negative codes, which index these from the end and so stay as they are.
        codes[:, column] = np.array([*recoded, *sorted(Missing)])[responses.codes[:, place]]
    return replace(responses, codes=codes, items=items, marks=None)


def _no_better_than_guessing(curves: CurveModel, responses: Responses) -> bool:
    """Whether blind guessing is far likelier than `curves`, as it is for answers to another version."""
    some = responses.take(slice(None, None, responses.n_persons // _ROWS_TRIED + 1))
    answered = (some.codes >= 0) & curves.seen_items
    chosen_only = replace(some, codes=np.where(answered, some.codes, Missing.NOT_SHOWN).astype(np.int8))
    guessing = -(answered @ np.log(np.maximum(some.n_options, 1))).sum()
    return guessing - curves.log_likelihood(chosen_only).sum() > np.log(_GUESSING_ODDS)


def load(path: str | os.PathLike) -> Model:
    """Open the model.zip at `path`, written by this or any earlier release."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        with naming(path), zipfile.ZipFile(path) as archive:
            model = _unpack(archive)
            _try_out(model)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not a model.zip from foilscope analyze ({error})."
        ) from error
    return model


def _unpack(archive: zipfile.ZipFile) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20} MB.")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != FORMAT or manifest["format_version"] < 1:
        raise ValueError("another format")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"its format, version {manifest['format_version']}, is newer than version {FORMAT_VERSION}, "
            f"which foilscope {__version__} reads. Upgrade foilscope."
        )
    items, n_persons = _items(manifest["items"]), int(manifest["n_persons"])
    curves = CurveModel.from_arrays(_arrays(archive, "curves"), items, n_persons)
    parts = []
    for folder, entry in _part_entries(manifest).items():
        own = _items(entry["items"]) if "items" in entry else items
        model = _KINDS[entry["kind"]].from_arrays(_arrays(archive, folder), own)
        parts.append(Part(entry["kind"], model, own, str(entry.get("name", ""))))
    return Model(curves, tuple(parts), n_persons, bool(manifest.get("form_map")))


def _part_entries(manifest: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """By folder. Format 1 listed the folders themselves, the curves' among them."""
    if manifest["format_version"] == 1:
        return {kind: {"kind": kind} for kind in manifest["parts"] if kind != "curves"}
    return {f"parts/{at}": entry for at, entry in enumerate(manifest["parts"])}


def _fields(items: Sequence[Item]) -> list[dict[str, Any]]:
    return [asdict(item) for item in items]


def _items(entries: Iterable[Mapping[str, Any]]) -> tuple[Item, ...]:
    """JSON has no tuples. A field that an earlier release did not write takes its default."""

    def plain(value: Any) -> Any:
        return tuple(value) if isinstance(value, list) else value

    return tuple(Item(**{name: plain(value) for name, value in fields.items()}) for fields in entries)


def _arrays(archive: zipfile.ZipFile, part: str) -> dict[str, np.ndarray]:
    names = [name for name in archive.namelist() if name.startswith(f"{part}/") and name.endswith(".npy")]
    return {Path(name).stem: np.load(io.BytesIO(archive.read(name)), allow_pickle=False) for name in names}


def _try_out(model: Model) -> None:
    """Score one sheet, so that arrays which do not fit together fail here and not in the user's hands."""
    first_options = [[0 if item.options else -1 for item in model.items]]
    with np.errstate(invalid="raise"):
        scores = model._scores(Responses.from_codes(np.array(first_options), model.items))
    if scores["index"].isna().any():
        raise ValueError("its curves give no score")
