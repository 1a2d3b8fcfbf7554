"""The saved model: what scores new people, and the file model.zip that holds it.

The file is a zip archive of a JSON manifest and plain arrays, with no pickle and nothing about any person:

    manifest.json        the format's version, the items, and an entry for each part
    curves/NAME.npy      the arrays of the option curves
    parts/0/NAME.npy     those of the first part, which is a topic or the misconceptions; and so on

Every release must open the files of all earlier ones. docs/saved-model.md describes each version.
"""

import io
import json
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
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

FORMAT = "foilscope-model"
FORMAT_VERSION = 2
# The most that an archive may unpack to, since a small one could otherwise fill the memory.
MAX_UNPACKED_BYTES = 512 * 2**20
_MANIFEST = "manifest.json"
# The class of each kind of part. All have `score`, `to_arrays` and `from_arrays`.
_PART_CLASSES: dict[str, Any] = {"topic": CurveModel, "misconceptions": MisconceptionModel}
# What reading a damaged archive, or scoring with arrays that do not fit together, can raise.
_SIGNS_OF_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError),
)

# The odds for blind guessing over the model at which new answers are warned of. They are long, so that a
# few weak students are not taken for people who sat another version.
_GUESSING_ODDS = 1000
# The most rows on which those odds are taken. More would only cost time.
_MOST_ROWS_TRIED = 2000


@dataclass(frozen=True, eq=False)
class Part:
    """A model that adds columns to the scores.

    kind   "topic" or "misconceptions"
    model  a `CurveModel` for a topic, and otherwise a `MisconceptionModel`
    items  the items that it was fitted on. A bank comes to hold more than these
    name   the topic's name
    """

    kind: str
    model: Any
    items: tuple[Item, ...]
    name: str = ""

    def score(self, responses: Responses) -> pd.DataFrame:
        """Return the part's columns for `responses`, which are coded as the whole model's items."""
        part_responses = self._recoded(responses)
        scores = self.model.score(part_responses)
        return topic_scores(self.name, part_responses, scores) if self.kind == "topic" else scores

    def _recoded(self, responses: Responses) -> Responses:
        """Return the answers to the part's items. One that is absent or keyed otherwise is not shown."""
        if responses.items == self.items:
            return responses
        position_of = {name: position for position, name in enumerate(responses.item_names)}
        codes = np.full((responses.n_persons, len(self.items)), Missing.NOT_SHOWN, dtype=np.int8)
        for column, saved in enumerate(self.items):
            if saved.name not in position_of:
                continue
            position = position_of[saved.name]
            current = responses.items[position]
            if set(current.key) != set(saved.key):
                continue
            code_of = {label: code for code, label in enumerate(saved.options)}
            option_codes = [code_of.get(label, Missing.INVALID) for label in current.options]
            # Missing answers have negative codes, which index this from the end and so stay as they are.
            recoding = np.array([*option_codes, *sorted(Missing)])
            codes[:, column] = recoding[responses.codes[:, position]]
        return replace(responses, codes=codes, items=self.items, marks=None)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summarised):
    """All that is needed to score new people as the analysis scored its own.

    curves     the option curves, which give the main scores
    parts      the models of topics and misconceptions
    n_persons  the number of people on whom it was fitted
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
        """Return the parts of one `kind`: "topic" or "misconceptions"."""
        return [part for part in self.parts if part.kind == kind]

    def score(self, responses: Any) -> pd.DataFrame:
        """Return the columns of scores.csv, with a row for each row given, in order.

        Items are matched by wording or name, and the key is the model's. Those absent here count as not
        shown, and worded ones that the model lacks are left out with a warning. An unknown bare name is an
        error.

        responses  `Responses`, or a file or data frame of answers
        """
        if not isinstance(responses, Responses):
            responses = read(responses, expect=self.items)
        conformed = self.conformed(responses)
        new_notes = conformed.notes[len(responses.notes) :]
        for note in new_notes:
            warnings.warn(note.message, stacklevel=2)
        if self._is_beaten_by_guessing(conformed):
            warnings.warn(
                "Blind guessing explains these answers better than the model does. Make sure that they are "
                "to the same version of the test, with the items and options in the same order.",
                stacklevel=2,
            )
        return self._score_conformed(conformed)

    def conformed(self, responses: Responses) -> Responses:
        """Return the `responses` coded as the model's items. Only worded items may be unknown to it."""
        are_worded = all(item.stem for item in responses.items)
        return responses.conform(self.items, partial=are_worded)

    def _is_beaten_by_guessing(self, responses: Responses) -> bool:
        """Return whether blind guessing is far likelier than the curves, as for answers to another version.

        Only the options chosen count, since many blanks are no sign of another version. Guessing gives
        each of an item's M options the chance 1 / M.
        """
        curves = self._curves_without_blanks
        stride = responses.n_persons // _MOST_ROWS_TRIED + 1
        sample = responses.take(slice(None, None, stride))
        is_choice = (sample.codes >= 0) & curves.seen_items
        choices = np.where(is_choice, sample.codes, Missing.NOT_SHOWN).astype(np.int8)

        by_model = curves.log_likelihood(replace(sample, codes=choices)).sum()
        log_chances = -np.log(np.maximum(sample.n_options, 1))
        by_guessing = (is_choice @ log_chances).sum()
        return by_guessing - by_model > np.log(_GUESSING_ODDS)

    @cached_property
    def _curves_without_blanks(self) -> CurveModel:
        return self.curves.without_blanks()

    def _score_conformed(self, responses: Responses) -> pd.DataFrame:
        main_scores = self.curves.score(responses)
        return score_table(responses, main_scores, *(part.score(responses) for part in self.parts))

    def differences(self, responses: Responses) -> list[Note]:
        """Return notes on the items that the `responses` lack or key otherwise. `score` warns of neither."""
        renamed = responses.named_as(self.items)
        names = set(renamed.item_names)
        keys = renamed.key
        absent = []
        rekeyed = []
        for item in self.items:
            if item.name not in names:
                absent.append(item.name)
            # A typed item's key is labelled by its commonest right answer, which differs between classes.
            elif item.name in keys and not item.is_typed and set(keys[item.name]) != set(item.key):
                rekeyed.append(item.name)

        notes = []
        if absent:
            notes.append(Note("absent_items", f"Absent here, so counted as not shown: {listing(absent)}."))
        if rekeyed:
            message = f"The model's key is used. It differs from this one on {listing(rekeyed)}."
            notes.append(Note("other_key", message))
        return notes

    def extended(self, new: "Model") -> "Model":
        """Return the bank of this model's items and those of `new`, which was anchored on it.

        A topic of `new` replaces the one of its name. Misconceptions keep their first model, so that their
        scores compare from year to year, and the model of `new` is added only if it holds another.
        """
        topics = {part.name: part for part in (*self.parts_of("topic"), *new.parts_of("topic"))}
        misconceptions = self.parts_of("misconceptions")
        saved_names = set(self._misconception_names())
        for part in new.parts_of("misconceptions"):
            if not saved_names.issuperset(part.model.names):
                misconceptions.append(part)
        return Model(
            curves=extend_bank(self.curves, new.curves),
            parts=(*topics.values(), *misconceptions),
            n_persons=self.n_persons + new.n_persons,
            form_map=new.form_map,
        )

    def save(self, path: str | os.PathLike) -> None:
        """Write the model to `path`. A failure leaves any earlier file there whole."""
        files.replace_file(path, partial(_write_archive, _pack(self)))

    def _misconception_names(self) -> list[str]:
        names = [name for part in self.parts_of("misconceptions") for name in part.model.names]
        return list(dict.fromkeys(names))

    def _summary(self) -> tuple[list[str], None]:
        lines = [
            f"Model of {len(self.items):,} items, fitted to {self.n_persons:,} people",
            f"Curves: {self.curves.method}",
            f"Misconceptions: {', '.join(self._misconception_names()) or 'none'}",
        ]
        if topics := [part.name for part in self.parts_of("topic")]:
            lines.append(f"Topics: {', '.join(topics)}")
        return lines, None


def score_table(responses: Responses, *scores: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of scores.csv: the plain totals, and then the models' scores.

    responses  the answers that were scored
    scores     each model's scores of them, row for row. Of two columns with one name, the first is kept
    """
    totals = {
        "answered": np.count_nonzero(responses.codes >= 0, axis=1),
        "sum_score": responses.sum_scores if responses.scored else np.nan,
        "points": responses.points if responses.scored or responses.marks else np.nan,
    }
    frames = [pd.DataFrame(totals), *(frame.reset_index(drop=True) for frame in scores)]
    if responses.scale:
        frames.append(pd.DataFrame({"prorated_score": responses.prorated_scores}))
    table = pd.concat(frames, axis=1).set_axis(responses.persons.rename("person"))
    if table.columns.has_duplicates:
        return table.loc[:, ~table.columns.duplicated()]
    return table


def _pack(model: Model) -> dict[str, bytes]:
    """Return the members of a model's archive, by name."""
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"foilscope {__version__}",
        "n_persons": model.n_persons,
        "form_map": model.form_map,
        "items": [asdict(item) for item in model.items],
        "parts": [_manifest_entry(part, model.items) for part in model.parts],
    }
    members = {_MANIFEST: json.dumps(manifest, indent=1).encode()}
    members |= _pack_arrays("curves", model.curves.to_arrays())
    for number, part in enumerate(model.parts):
        members |= _pack_arrays(f"parts/{number}", part.model.to_arrays())
    return members


def _manifest_entry(part: Part, model_items: tuple[Item, ...]) -> dict[str, Any]:
    """Describe a part for the manifest. Its items are listed only if they are not the model's."""
    entry: dict[str, Any] = {"kind": part.kind, "name": part.name}
    if part.items != model_items:
        entry["items"] = [asdict(item) for item in part.items]
    return entry


def _pack_arrays(folder: str, arrays: Mapping[str, np.ndarray]) -> dict[str, bytes]:
    """Return each of the `arrays` as the bytes of a .npy file, by its name in the archive."""
    members = {}
    for name, array in arrays.items():
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        members[f"{folder}/{name}.npy"] = buffer.getvalue()
    return members


def _write_archive(members: Mapping[str, bytes], path: Path) -> None:
    """Write the `members` to `path` as a zip archive."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def load(path: str | os.PathLike) -> Model:
    """Open a saved model. A file that is damaged, too large or of a later format is refused.

    path  a model.zip, written by this or any earlier release
    """
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        with naming(path), zipfile.ZipFile(path) as archive:
            model = _unpack(archive)
            _score_one_sheet(model)
    except InputError:
        # It already says what is wrong, and as a ValueError it would be caught below.
        raise
    except _SIGNS_OF_DAMAGE as error:
        message = f"{path} is damaged, or is not a model.zip from foilscope analyze ({error})."
        raise InputError(message) from error
    return model


def _unpack(archive: zipfile.ZipFile) -> Model:
    """Return the model that an open archive holds."""
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20} MB.")
    manifest = _read_manifest(archive)
    items = _unpack_items(manifest["items"])
    n_persons = int(manifest["n_persons"])
    curves = CurveModel.from_arrays(_unpack_arrays(archive, "curves"), items, n_persons)

    parts = []
    for folder, entry in _entries_by_folder(manifest).items():
        part_items = _unpack_items(entry["items"]) if "items" in entry else items
        part_class = _PART_CLASSES[entry["kind"]]
        model = part_class.from_arrays(_unpack_arrays(archive, folder), part_items)
        parts.append(Part(entry["kind"], model, part_items, name=str(entry.get("name", ""))))
    return Model(curves, tuple(parts), n_persons, form_map=bool(manifest.get("form_map")))


def _read_manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    """Return the manifest, if it is of a version that this release reads."""
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != FORMAT or manifest["format_version"] < 1:
        raise ValueError("another format")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"its format, version {manifest['format_version']}, is newer than version {FORMAT_VERSION}, "
            f"which foilscope {__version__} reads. Upgrade foilscope."
        )
    return manifest


def _entries_by_folder(manifest: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """Return the manifest's entry for each part, by the folder that holds its arrays."""
    if manifest["format_version"] == 1:
        # Version 1 listed the folders themselves, the curves' among them, and each was named for its kind.
        return {kind: {"kind": kind} for kind in manifest["parts"] if kind != "curves"}
    return {f"parts/{number}": entry for number, entry in enumerate(manifest["parts"])}


def _unpack_items(entries: Iterable[Mapping[str, Any]]) -> tuple[Item, ...]:
    """Return the items of a manifest. A field that an earlier release did not write takes its default."""
    items = []
    for entry in entries:
        # JSON has turned the items' tuples into lists.
        tuples = {name: tuple(value) for name, value in entry.items() if isinstance(value, list)}
        items.append(Item(**{**entry, **tuples}))
    return tuple(items)


def _unpack_arrays(archive: zipfile.ZipFile, folder: str) -> dict[str, np.ndarray]:
    """Return the arrays in one `folder` of the archive, by name."""
    arrays = {}
    for member in archive.namelist():
        if member.startswith(f"{folder}/") and member.endswith(".npy"):
            buffer = io.BytesIO(archive.read(member))
            arrays[Path(member).stem] = np.load(buffer, allow_pickle=False)
    return arrays


def _score_one_sheet(model: Model) -> None:
    """Try the model out, so that arrays which do not fit together fail here and not in the user's hands."""
    first_options = [0 if item.options else Missing.BLANK for item in model.items]
    sheet = Responses.from_codes(np.array([first_options]), model.items)
    with np.errstate(invalid="raise"):
        scores = model._score_conformed(sheet)
    if scores["index"].isna().any():
        raise ValueError("its curves give no score")
