"""Every layout, as a description. `DESCRIPTIONS` lists them in the order tried, the most particular first."""

import html
import re
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from itertools import compress

from foilscope.readers.draft import NOT_SHOWN, Draft, Question
from foilscope.readers.layouts import canvas, enem, groups, lasso, moodle, qualtrics, rows, strings, wide
from foilscope.readers.layouts.layout import Group, Layout
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table, combinations, first_rows
from foilscope.readers.text import fold, made_distinct, squash, tidy, unwrapped

# A comma that joins several answers. One inside an option has a space after it or a backslash before it.
_BARE_COMMA = r"(?<!\\),(?! )"
_OUT_OF = re.compile(r"(--|[\d.,]+) ?/ ?[\d.,]+")


@lru_cache(maxsize=4096)
def _without_markup(cell: str) -> str:
    """Blackboard joins paragraphs by commas, and leaves the tags between them. x<sup>2</sup> is not x2."""
    return tidy(html.unescape(re.sub(r"</?(p|b|i|em|strong|span|div|br)(\s[^<>]*)?/?>", "", cell)))


def _google_words(table: Table) -> dict[str, str]:
    """The words for the score and the feedback, in whichever language: `stem [Score]` holds 1.00 / 1."""
    found = {column: re.fullmatch(r"(.*?) ?\[([^][]+)\](\.\d+)?", column.name) for column in table.columns}
    details = {c: match[2] for c, match in found.items() if match and squash(match[1]) in table.squashed}
    scores = {word for column, word in details.items() if _OUT_OF.fullmatch(fold(column.commonest))}
    return {"points" if word in scores else word: f"*{squash(word)}" for word in details.values() if scores}


def _earned(cell: str) -> str:
    return cell.partition("/")[0]


def _google_groups(table: Table, settings: Settings) -> list[Group]:
    """Each stem's columns. A score such as 1.00 / 2 gives both the points and the points possible."""
    found = groups.find(table, {"answer": "*"} | words) if (words := _google_words(table)) else []
    for parts in (group.parts for group in found if "points" in group.parts):
        score = parts["score"] = parts["points"]
        parts["points"] = score.map(_earned)
        parts["possible"] = score.map(lambda cell: cell.partition("/")[2])
    return found


def _is_graded(question: Question) -> bool:
    if question.possible:
        return question.possible.largest > 0
    return bool(question.earned and question.earned.sample)


def _without_ungraded(draft: Draft, settings: Settings) -> Draft:
    """In a graded form, a question without points asks about the student, as for their section."""
    graded = list(filter(_is_graded, draft.questions)) or draft.questions
    asked = [q.answers.recode({NOT_SHOWN: ""}) for q in draft.questions if q not in graded]
    columns = [c.map(_earned) if c.role is Role.GRADE else c for c in draft.people.columns]
    return replace(draft, questions=graded, people=replace(draft.people, columns=[*columns, *asked]))


def _ticked(cell: str) -> str:
    """Auto-Multiple-Choice writes the boxes ticked as letters, or as 0;1;0;0."""
    if not re.fullmatch(r"[01](;[01])+", cell := tidy(cell)):
        return cell
    return "".join(chr(ord("A") + place) for place, box in enumerate(cell.split(";")) if box == "1")


def _brightspace_answers(table: Table) -> Table:
    """One row for each question, from one for each of its options."""
    answer, ticked, section, number = map(table.find, ("answer", "answermatch", "section", "q"))
    if not (answer and ticked and number):
        return table
    same_on_its_rows = table.without([answer, ticked, *table.matching("score|qtext")])
    questions = combinations(same_on_its_rows.columns, len(table))
    texts, boxes = defaultdict(list), defaultdict(list)
    for row, question in enumerate(questions):
        texts[question].append(_without_markup(answer[row]) or "(no text)")
        boxes[question].append(fold(ticked[row]) == "checked")
    options = [made_distinct(found) for found in texts.values()]
    chosen = list(map(" | ".join, map(compress, options, boxes.values())))
    firsts = first_rows(questions)
    places = [f"{section[row] if section else ''}.{number[row]}".lstrip(".") for row in firsts]
    table = table.without([answer, ticked, section, number]).take(firsts)
    added = {"place": places, "answer": chosen, "options": ["\n".join(found) for found in options]}
    return replace(table, columns=[*table.columns, *(Column.of(*pair) for pair in added.items())])


def _kahoot_options(table: Table) -> Table:
    """With the columns Answer 1 to Answer 6 joined into one, `options`."""
    listed = table.matching(r"answer\d")
    cells = zip(*(column.map(_without_markup).cells() for column in listed), strict=True)
    options = [Column.of("options", ["\n".join(texts) for texts in cells])] if listed else []
    return replace(table, columns=[*table.without(listed).columns, *options])


def _is_offline_quiz(table: Table) -> bool:
    """Moodle's Offline Quiz has a row Correct right below its header."""
    above = (cell for row in range(min(2, len(table))) for cell in table.row(row)[:4])
    return bool(table.find("group") and table.matching(r"question\d+")) and "correct" in map(fold, above)


def _offline_versions(table: Table) -> Table:
    """The key rows number the groups that the students' rows give as letters."""
    letters = {str(n): letter for n, letter in enumerate("ABCDEF", 1)}
    if (group := table.find("group")) is None:
        return table.take(slice(0))
    return replace(table, columns=[c.map(tidy).recode(letters) if c is group else c for c in table.columns])


def _is_long(table: Table) -> bool:
    parts = rows.find(table, LONG)
    item = parts.get("item") or parts.get("stem")
    return "answer" in parts and item is not None and item.n_distinct > 1


LONG = Layout(
    "long",
    rows.read,
    _is_long,
    {
        "item": "item itemid itemname itemnumber itemno itemcode questionname questionnumber questionno "
        "questionid qid",
        "stem": "question questiontext",
        "answer": "response answer choice option chosen selected selectedoption studentanswer "
        "studentresponse answervalue text resp value",
        "key": "key correctanswer rightanswer correctoption correctresponse",
        "points": "score points correct iscorrect autoscore resp",
        "possible": "possiblepoints pointspossible maxpoints maxscore outof",
    },
    clean=unwrapped,
    attempts="oldest first",
)
_BLACKBOARD = Layout(
    "blackboard",
    groups.read,
    r"question\d+ answer\d+ autoscore\d+",
    {"item": "questionid#", "stem": "question#", "answer": "answer#"}
    | {"possible": "possiblepoints#", "points": "autoscore#", "manual": "manualscore#"},
    blank="<unanswered>",
    clean=_without_markup,
    by_stem=True,
    joiner=_BARE_COMMA,
    attempts="oldest first",
)
DESCRIPTIONS = [
    Layout(
        "canvas-new",
        groups.read,
        "itemid itemtype earnedpoints",
        canvas.new_groups,
        clean=unwrapped,
        joiner=_BARE_COMMA,
        attempts="oldest first",
        finish=canvas.finish,
    ),
    Layout(
        "canvas",
        groups.read,
        canvas.is_classic,
        canvas.classic_groups,
        roles={Role.GRADE: "score"},
        joiner=_BARE_COMMA,
        attempts="newest first",
        finish=canvas.finish,
    ),
    _BLACKBOARD,
    replace(
        _BLACKBOARD,
        shape=rows.read,
        signs="question answer autoscore",
        parts={"item": "questionid", "stem": "question", "answer": "answer"}
        | {"possible": "possiblepoints", "points": "autoscore", "manual": "manualscore"},
    ),
    Layout(
        "brightspace",
        rows.read,
        "q qtext answer answermatch",
        {"item": "place", "stem": "qtext", "kind": "qtype", "answer": "answer", "options": "options"}
        | {"points": "score", "possible": "outof"},
        roles={
            Role.ID: "orgdefinedid",
            Role.TIME: "attempt(start|end)",
            Role.RECORD: "qtitle|bonus|difficulty",
        },
        clean=_without_markup,
        by_stem=True,
        joiner=r" \| ",
        attempts="oldest first",
        prepare=_brightspace_answers,
    ),
    Layout(
        "kahoot",
        rows.read,
        "questionnumber player answer correctanswers",
        {"item": "questionnumber", "stem": "question", "answer": "answer", "key": "correctanswers"}
        | {"options": "options"},
        roles={Role.PRIVATE: "player", Role.RECORD: ".*(correct|time|score).*"},
        clean=_without_markup,
        by_stem=True,
        joiner=", ",
        prepare=_kahoot_options,
    ),
    Layout(
        "open-edx",
        rows.read,
        "answer answerid blockkey",
        {"item": "answerid", "stem": "question", "answer": "answer", "key": "correctanswer"},
        roles={Role.RECORD: "title|location|blockkey|state"},
        by_stem=True,
        joiner=_BARE_COMMA,
    ),
    Layout(
        "google-forms",
        groups.read,
        _google_words,
        _google_groups,
        roles={Role.GRADE: "totalscore"},
        joiner=r";(?! )",
        attempts="oldest first",
        finish=_without_ungraded,
    ),
    Layout(
        "microsoft-forms",
        groups.read,
        "totalpoints points.+ feedback.+",
        {"answer": "*", "points": "points*", "feedback": "feedback*"},
        roles={Role.GRADE: "totalpoints", Role.RECORD: "id|quizfeedback|lastmodifiedtime|gradepostedtime"},
        clean=lambda cell: tidy(cell).removesuffix(";"),
        joiner=r";(?! )",
        attempts="oldest first",
        finish=_without_ungraded,
    ),
    Layout(
        "qualtrics",
        wide.read,
        qualtrics.recognises,
        roles={
            Role.ID: "responseid",
            Role.TIME: "(start|end|recorded)date|durationinseconds",
            Role.PRIVATE: "recipient(last|first)name|location(latitude|longitude|accuracy)",
            Role.RECORD: "external(data)?reference|distributionchannel|userlanguage|responseset",
        },
        excluded={"a preview, a test response or spam": ("status", "survey (preview|test)|spam|[128]")},
        joiner=_BARE_COMMA,
        prepare=qualtrics.prepare,
        finish=qualtrics.finish,
    ),
    Layout(
        "zipgrade",
        groups.read,
        r"stu\d+|\d+studentresponse (pri)?key\d+|\d+primaryanswer",
        {"answer": "stu#|#studentresponse", "key": "prikey#|key#|#primaryanswer", "mark": "mark#|#grademark"}
        | {"points": "points#|earnedpt#|#pointsearned", "possible": "posspt#|#pointspossible"},
        roles={
            Role.ID: "zipgradeid",
            Role.GRADE: "earned(points|pts)",
            Role.RECORD: "possiblepts|externalref",
        },
        naming="numbers",
    ),
    Layout(
        "gradescope",
        groups.read,
        r"question\d+studentresponses?",
        {"answer": "question#studentresponses?", "key": "question#correctresponses?"}
        | {"points": "question#score", "possible": "question#weight"},
        excluded={"not handed in": ("status", "missing")},
        blank="--",
        naming="numbers",
    ),
    Layout(
        "amc",
        groups.read,
        "ticked.+",
        {"answer": "ticked*", "points": "*"},
        roles={Role.RECORD: "exam|copy|copie"},
        clean=_ticked,
    ),
    Layout(
        "moodle",
        groups.read,
        moodle.recognises,
        moodle.groups,
        excluded={"not submitted": ("state|status", "in progress|overdue|never submitted|not started")},
        blank="'?-",
        clean=moodle.clean,
        by_stem=True,
        naming="numbers",
        joiner="; ",
        attempts="oldest first",
        finish=moodle.finish,
    ),
    Layout(
        "moodle-offline",
        wide.read,
        _is_offline_quiz,
        roles={Role.VERSION: "group"},
        prepare=_offline_versions,
    ),
    Layout(
        "enem",
        groups.read,
        "txrespostas..",
        enem.groups,
        roles=enem.ROLES,
        naming="numbers",
        finish=enem.finish,
    ),
    Layout("lasso", lasso.read, lasso.recognises, roles={Role.VERSION: "assessment(internal)?code"}),
    LONG,
    Layout("strings", strings.read, strings.recognises),
    Layout("wide", wide.read),
]
