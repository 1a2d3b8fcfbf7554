"""model.zip: a JSON manifest and plain arrays. It holds no pickle and nothing about any person."""

import io
import json
import os
import warnings
import zipfile
import zlib
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foilscope import __version__
from foilscope.curves import CurveModel
from foilscope.errors import InputError, naming
from foilscope.misconceptions import MisconceptionModel
from foilscope.notes import Note, listing
from foilscope.readers import read
from foilscope.responses import Item, Missing, Responses
from foilscope.summary import Summarised

FORMAT, FORMAT_VERSION = "foilscope-model", 1
MAX_UNPACKED_BYTES = 512 * 2**20
_MANIFEST = "manifest.json"
_ROWS_TRIED = 2000
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError),
)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summarised):
    """All that is needed to score new people as the analysis scored its own.

    `form_map` says that the fit's answers were read through one, as new answers will then have to be.
    """

    curves: CurveModel
    misconceptions: MisconceptionModel | None
    n_persons: int
    form_map: bool = False

    @property
    def items(self) -> tuple[Item, ...]:
        return self.curves.items

    def score(self, responses: Any) -> pd.DataFrame:
        """A row of scores for each row given, in order. Takes `Responses`, a file or a data frame.

        Items are matched by name, those absent count as not shown, and the key is the model's.
        """
        if not isinstance(responses, Responses):
            responses = read(responses, expect=self.items)
        responses = responses.conform(self.items)
        if _no_better_than_guessing(self._curves_of_choices, responses):
            warnings.warn(
                "Blind guessing explains these answers better than the model does. Make sure that they are "
                "to the same version of the test, with the items and options in the same order.",
                stacklevel=2,
            )
        return self._scores(responses)

    @cached_property
    def _curves_of_choices(self) -> CurveModel:
        """Given that an option was chosen: many blanks are no sign of another version."""
        return self.curves.without_blanks()

    def _scores(self, responses: Responses) -> pd.DataFrame:
        held = [self.misconceptions.score(responses)] if self.misconceptions else []
        return score_table(responses, self.curves.score(responses), *held)

    def differences(self, responses: Responses) -> list[Note]:
        """What in these responses differs from the model's test."""
        notes, keys, present = [], responses.key, set(responses.item_names)
        if absent := [item.name for item in self.items if item.name not in present]:
            notes.append(Note("absent_items", f"Absent here, so counted as not shown: {listing(absent)}."))
        if rekeyed := [i.name for i in self.items if i.name in keys and set(keys[i.name]) != set(i.key)]:
            notes.append(
                Note("other_key", f"The model's key is used. It differs from this one on {listing(rekeyed)}.")
            )
        return notes

    def save(self, path: str | os.PathLike) -> None:
        parts = {"curves": self.curves, "misconceptions": self.misconceptions}
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "written_by": f"foilscope {__version__}",
            "n_persons": self.n_persons,
            "form_map": self.form_map,
            "parts": [name for name, part in parts.items() if part],
            "items": [asdict(item) for item in self.items],
        }
        members = {_MANIFEST: json.dumps(manifest, indent=1).encode()}
        for name, part in parts.items():
            for label, array in (part.to_arrays() if part else {}).items():
                np.save(buffer := io.BytesIO(), array, allow_pickle=False)
                members[f"{name}/{label}.npy"] = buffer.getvalue()
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

    def _summary(self) -> tuple[list[str], None]:
        names = ", ".join(self.misconceptions.names) if self.misconceptions else ""
        heading = f"Model of {len(self.items):,} items, fitted to {self.n_persons:,} people"
        return [heading, f"Curves: {self.curves.method}", f"Misconceptions: {names or 'none'}"], None


def score_table(responses: Responses, *scores: pd.DataFrame) -> pd.DataFrame:
    """The columns of scores.csv, from the models' scores of these responses."""
    counts = {
        "answered": np.count_nonzero(responses.codes >= 0, axis=1),
        "sum_score": responses.sum_scores if responses.scored else np.nan,
    }
    parts = [pd.DataFrame(counts), *(part.reset_index(drop=True) for part in scores)]
    if responses.scale:
        parts.append(pd.DataFrame({"prorated_score": responses.prorated_scores}))
    return pd.concat(parts, axis=1).set_axis(responses.persons.rename("person"))


def _no_better_than_guessing(curves: CurveModel, responses: Responses) -> bool:
    """Whether guessing is a thousand times as likely. Another version's answers would pass for weak ones."""
    some = responses.take(slice(None, None, responses.n_persons // _ROWS_TRIED + 1))
    answered = (some.codes >= 0) & curves.seen_items
    chosen_only = replace(some, codes=np.where(answered, some.codes, Missing.NOT_SHOWN).astype(np.int8))
    guessing = -(answered @ np.log(np.maximum(some.n_options, 1))).sum()
    return guessing - curves.log_likelihood(chosen_only).sum() > np.log(1000)


def load(path: str | os.PathLike) -> Model:
    """Open a model.zip written by this or any earlier release."""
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
    items = [_item(fields) for fields in manifest["items"]]
    curves = CurveModel.from_arrays(_arrays(archive, "curves"), items)
    held = None
    if "misconceptions" in manifest["parts"]:
        held = MisconceptionModel.from_arrays(_arrays(archive, "misconceptions"), items)
    return Model(curves, held, int(manifest["n_persons"]), bool(manifest.get("form_map")))


def _item(fields: dict[str, Any]) -> Item:
    """JSON has no tuples. A field that an earlier release did not write takes its default."""
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
    }
    return Item(**values)


def _arrays(archive: zipfile.ZipFile, part: str) -> dict[str, np.ndarray]:
    names = [name for name in archive.namelist() if name.startswith(f"{part}/") and name.endswith(".npy")]
    return {
        name[len(part) + 1 : -4]: np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        for name in names
    }


def _try_out(model: Model) -> None:
    """Score one sheet, so that arrays which do not fit together fail here and not in the user's hands."""
    first_options = [[0 if item.options else -1 for item in model.items]]
    with np.errstate(invalid="raise"):
        scores = model._scores(Responses.from_codes(np.array(first_options), model.items))
    if scores["index"].isna().any():
        raise ValueError("its curves give no score")
